//! Queues whose pointers start at [`Config::first_count`](crate::Config::first_count).

use super::{Answer, Call};
use crate::engine::Engine;
use kfd::uapi::{CreateQueueArgs, KFD_IOC_QUEUE_TYPE_COMPUTE_AQL};

impl Call<'_> {
    pub(super) fn create_counting_queue(&mut self, args: &mut CreateQueueArgs) -> Answer {
        let first = self.common.config.first_count;
        if first == 0 {
            return self.create_queue(args);
        }
        let set_pointers = |call: &Self, args: &CreateQueueArgs, read: u64| {
            call.client().put(args.read_pointer_address, &read)?;
            Ok(call.client().put(args.write_pointer_address, &first)?)
        };
        // Firmware takes an AQL queue's position from its descriptor, as the queue is created.
        if args.queue_type == KFD_IOC_QUEUE_TYPE_COMPUTE_AQL {
            return set_pointers(self, args, first).and_then(|()| self.create_queue(args));
        }
        self.create_queue(args)?;
        let queue = self.process.queues.get_mut(&args.queue_id).expect("it has just been made");
        queue.engine.start_at(first);
        let is_pm4 = matches!(queue.engine, Engine::Pm4(_));
        let read = if is_pm4 { first % (queue.ring.bytes / 4) } else { first };
        set_pointers(self, args, read)
    }
}
