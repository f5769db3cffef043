//! A record of what clients asked for and what the GPUs did.

use serde::Serialize;
use std::fmt;

/// One thing that happened. It displays as one line of JSON, with its kind under `"record"`.
///
/// `gpu` is an index into [`Config::gpus`](crate::Config::gpus), and `queue` the driver's id.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "record", rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Record {
    /// An ioctl returned `errno`, which is 0 for success.
    Ioctl { name: &'static str, errno: i32 },
    /// `ALLOC_MEMORY_OF_GPU` succeeded.
    Allocate { gpu: usize, address: u64, size: u64, flags: u32 },
    /// `CREATE_QUEUE` succeeded.
    CreateQueue(Box<QueueRecord>),
    /// `UPDATE_QUEUE` succeeded. A queue that is not `active` is suspended.
    UpdateQueue { queue: u32, active: bool, priority: u32 },
    /// `SET_CU_MASK` succeeded.
    CuMask { queue: u32, mask: Vec<u32> },
    /// An AQL queue began a packet. `kind` is `dispatch`, `barrier_and`, `barrier_or`,
    /// `barrier_value` or `pm4`; the scopes are 0 (none), 1 (agent) and 2 (system).
    Aql {
        queue: u32,
        index: u64,
        kind: &'static str,
        header: u16,
        barrier: bool,
        acquire: u8,
        release: u8,
        signal: u64,
    },
    /// A kernel was launched.
    Dispatch(Box<DispatchRecord>),
    /// A kernel ended, having run so many instructions, counted once a wave and once a lane.
    DispatchDone { queue: u32, kernel: String, instructions: u64, lane_operations: u64 },
    /// A PM4 packet ran.
    Pm4 { queue: u32, name: &'static str, words: Vec<u32> },
    /// An SDMA packet ran.
    Sdma { queue: u32, name: &'static str, words: Vec<u32> },
    /// Firmware asked the runtime for scratch (S5).
    ScratchStall { queue: u32, wave_bytes: u64 },
    /// Firmware took a queue's scratch fields (S3, S4).
    Scratch { queue: u32, tmpring: u32, descriptor: [u32; 4], base: u64, lane_bytes: u32 },
    /// The CPU wrote the HDP flush register (M10). Writes close together count once.
    HdpFlush { gpu: usize },
    /// In harsh mode, a load got older data than memory held. Only a kernel's first is recorded.
    StaleRead { queue: u32, kernel: String, address: u64 },
}

/// A queue's creation arguments.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[allow(missing_docs)]
pub struct QueueRecord {
    pub gpu: usize,
    pub queue: u32,
    pub queue_type: u32,
    pub ring_size: u32,
    pub percentage: u32,
    pub priority: u32,
    pub eop_size: u64,
    pub save_area_size: u32,
    pub control_stack_size: u32,
    /// The allocation flags of the buffers that hold these parts. None means absent, or SVM.
    pub ring_flags: Option<u32>,
    pub write_pointer_flags: Option<u32>,
    pub eop_flags: Option<u32>,
    pub save_area_flags: Option<u32>,
    /// An AQL queue's `amd_queue_t`, as 32-bit words.
    pub descriptor: Vec<u32>,
}

/// A launch.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[allow(missing_docs)]
pub struct DispatchRecord {
    pub gpu: usize,
    pub queue: u32,
    /// Its symbol if the loaded code object has one, else its address.
    pub kernel: String,
    /// In work-items.
    pub grid: [u32; 3],
    pub workgroup: [u32; 3],
    pub lds_bytes: u32,
    /// Each work-item's private memory. A PM4 launch does not say.
    pub private_bytes: u32,
    /// The whole segment, hidden arguments included. A PM4 launch does not say.
    pub kernarg: Vec<u8>,
    /// The allocation flags of the buffer that holds the arguments.
    pub kernarg_flags: Option<u32>,
}

impl fmt::Display for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}
