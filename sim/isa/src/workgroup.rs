//! A workgroup in flight.

use crate::execute::{Bus, Core, Latches, Stop};
use crate::launch::Place;
use crate::wave::{UNINITIALISED, Wave};
use crate::{CodeCache, Dispatch, DispatchError, Error, Memory};

/// The longest that a wave runs before the next has a turn, since it may be spinning on that one.
const TURN: u64 = 4096;

/// Why [`Workgroup::run`] returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// Every wave has ended.
    Finished,
    /// The budget is spent.
    Preempted,
    /// Every wave that could run is in `s_sleep` or waits on GWS: the workgroup is waiting for someone else.
    Sleeping,
    /// A wave sent `MSG_INTERRUPT`. Raise it, then run the workgroup again.
    Interrupt {
        /// The wave's M0, which holds the event id.
        data: u32,
    },
}

/// Work done so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    /// Instructions, counted once a wave.
    pub instructions: u64,
    /// Vector instructions, counted once for each active lane.
    pub lane_operations: u64,
}

/// The waves and LDS of one workgroup, which can be run a slice at a time, on any thread.
pub struct Workgroup {
    dispatch: Dispatch,
    id: [u32; 3],
    waves: Vec<Wave>,
    next_wave: usize,
    lds: Vec<u8>,
    latches: Box<Latches>,
    counters: Counters,
}

impl Workgroup {
    /// Storage for one workgroup of `dispatch`. It is idle until [`start`](Self::start).
    pub fn new(dispatch: &Dispatch) -> Result<Self, DispatchError> {
        dispatch.check()?;
        Ok(Self {
            dispatch: dispatch.clone(),
            id: [0; 3],
            waves: (0..dispatch.waves_per_workgroup()).map(|_| dispatch.allocate_wave()).collect(),
            next_wave: 0,
            lds: UNINITIALISED.to_le_bytes().repeat(dispatch.allocated_lds() / 4),
            latches: Box::default(),
            counters: Counters::default(),
        })
    }

    /// Launches the workgroup `id`, whose waves take the scratch slots from `first_scratch_slot`
    /// on. Starting a finished workgroup again allocates nothing and, as in hardware, leaves
    /// its registers and LDS as they were.
    pub fn start(&mut self, id: [u32; 3], first_scratch_slot: u32) {
        let Dispatch { workgroup_size, grid_size, wave_size, .. } = self.dispatch;
        let size = [0, 1, 2].map(|axis| {
            let before = id[axis].saturating_mul(workgroup_size[axis]);
            workgroup_size[axis].min(grid_size[axis].saturating_sub(before))
        });
        (self.id, self.next_wave) = (id, 0);
        for (index, wave) in (0..).zip(&mut self.waves) {
            if index * (wave_size.lanes() as u32) < size.iter().product() {
                let scratch_slot = first_scratch_slot + index;
                self.dispatch
                    .launch(wave, Place { workgroup: id, size, wave: index, scratch_slot });
            } else {
                wave.ended = true;
            }
        }
    }

    /// Runs for about `budget` instructions, shared among the waves.
    pub fn run(
        &mut self,
        code: &mut CodeCache,
        memory: &mut dyn Memory,
        budget: u64,
    ) -> Result<Status, Error> {
        let mut bus = Bus::new(memory);
        let deadline = self.counters.instructions.saturating_add(budget);
        // Waves that have slept since one last stopped for another reason.
        let mut asleep = 0u64;
        loop {
            let Some(index) = self.next_ready_wave() else { return Ok(Status::Finished) };
            if asleep >> index & 1 == 1 {
                return Ok(Status::Sleeping);
            }
            if self.counters.instructions >= deadline {
                return Ok(Status::Preempted);
            }
            self.next_wave = index + 1;
            let until = deadline.min(self.counters.instructions + TURN);
            let mut core = Core {
                dispatch: &self.dispatch,
                wave: &mut self.waves[index],
                lds: &mut self.lds,
                bus: &mut bus,
                latches: &mut self.latches,
                counters: &mut self.counters,
            };
            match core.run(code, until) {
                Ok(Stop::Sleep) => asleep |= 1 << index,
                Ok(Stop::Interrupt(data)) => return Ok(Status::Interrupt { data }),
                Ok(Stop::Yield) => asleep = 0,
                Err(kind) => {
                    let pc = self.waves[index].pc;
                    return Err(Error { kind, pc, workgroup: self.id, wave: index as u32 });
                }
            }
        }
    }

    /// The work done since [`new`](Self::new).
    pub fn counters(&self) -> Counters {
        self.counters
    }

    /// The next wave in turn that can run, which there is until all have ended. A barrier waits
    /// only for waves that have not.
    fn next_ready_wave(&mut self) -> Option<usize> {
        let live = self.waves.iter().filter(|wave| !wave.ended);
        let completed = live.map(|wave| wave.barrier_signals).min()?;
        let count = self.waves.len();
        (self.next_wave..count).chain(0..self.next_wave).find(|&index| {
            let wave = &self.waves[index];
            !wave.ended && wave.barrier_waits <= completed
        })
    }
}
