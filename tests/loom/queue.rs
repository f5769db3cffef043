//! The real `Activity`, over queues that are reduced to their lock and their positions.

use crate::{
    model_with_preemptions,
    order::{Activity, Class},
    spawn,
};
use std::{convert::Infallible, sync::Arc};

pub type Result<T> = std::result::Result<T, Infallible>;

/// It never completes.
pub struct Marker {
    pub signal: Pending,
    position: u64,
}

pub struct Pending;

impl Pending {
    pub fn is_done(&self) -> bool {
        false
    }
}

#[derive(Default)]
pub struct Ring;

impl Ring {
    pub fn covering(&mut self, _: &Device, position: u64) -> Result<Option<Arc<Marker>>> {
        Ok(Some(Arc::new(Marker { signal: Pending, position })))
    }
}

#[derive(Default)]
pub struct QueueState {
    pub ring: Ring,
    pub class_end: [u64; Class::COUNT],
}

#[derive(Default)]
pub struct Locked(loom::sync::Mutex<QueueState>);

impl Locked {
    pub fn lock(&self) -> loom::sync::MutexGuard<'_, QueueState> {
        self.0.lock().unwrap()
    }
}

#[derive(Default)]
pub struct Queue {
    pub state: Locked,
}

#[derive(Default)]
pub struct Device {
    queue: Queue,
    activity: Activity,
}

impl Device {
    pub fn queues(&self) -> impl Iterator<Item = &Queue> {
        [&self.queue].into_iter()
    }

    /// Mirrors `Inner::note_work`, for the null stream.
    fn launch(&self) {
        let mut state = self.queue.state.lock();
        state.class_end[Class::Null as usize] += 1;
        self.activity.note(Class::Null);
    }

    fn launch_noting_early(&self) {
        self.activity.note(Class::Null);
        self.queue.state.lock().class_end[Class::Null as usize] += 1;
    }
}

#[derive(Default)]
struct BlockingStream {
    seen: u64,
    waits: Vec<Arc<Marker>>,
}

impl BlockingStream {
    /// How many of the null stream's launches its next work would wait for.
    fn follows(&mut self, device: &Device) -> u64 {
        let Ok(()) =
            device.activity.gather(device, Class::Blocking, &mut self.seen, &mut self.waits);
        self.waits.iter().map(|marker| marker.position).max().unwrap_or(0)
    }
}

/// Two blocking streams look while the null stream launches. Neither may miss the launch later.
fn look_during(launch: fn(&Device)) {
    for earlier in 0..2 {
        model_with_preemptions(2, move || {
            let device = Arc::new(Device::default());
            (0..earlier).for_each(|_| device.launch());
            let launcher = spawn(&device, launch);
            let other = spawn(&device, move |device| {
                assert!(BlockingStream::default().follows(device) >= earlier);
            });
            let mut stream = BlockingStream::default();
            assert!(stream.follows(&device) >= earlier);
            launcher.join().unwrap();
            assert_eq!(stream.follows(&device), earlier + 1, "a launch was missed");
            other.join().unwrap();
        });
    }
}

#[test]
fn a_blocking_stream_follows_every_earlier_launch() {
    look_during(Device::launch);
}

#[test]
#[should_panic = "a launch was missed"]
fn work_must_be_noted_with_its_queue_locked() {
    look_during(Device::launch_noting_early);
}
