//! Failures of a GPU, of the driver and of the host.

pub mod scenarios;
mod sweep;
mod waits;

use crate::rig::*;
use rt_core::{Cause, Error, Failure, GpuAddress, Shape};
use sim_device::Config;
use std::sync::Arc;

const WILD: GpuAddress = GpuAddress::new(0x1234_5000);

fn failure<T>(result: rt_core::Result<T>) -> Arc<Failure> {
    match result {
        Err(Error::Failed(failure)) => failure,
        other => panic!("{:?}", other.err()),
    }
}

#[test]
fn a_wild_store_names_its_address_and_kernel_and_lasts() {
    on_every_generation(|rig| {
        let (stream, buffer) = (rig.device.stream(), rig.device.alloc::<u32>(1).unwrap());
        rig.store(&stream, WILD + 8, 1);
        let first = failure(stream.synchronize());
        assert!(matches!(first.cause, Cause::PageFault { address: WILD, .. }), "{first}");
        assert_eq!((first.device, &first.kernels[..]), (0, &["store".to_string()][..]));

        assert_eq!(failure(rig.device.stream().download(&buffer)), first);
        assert_eq!(failure(rig.device.alloc::<u8>(1)), first);
        assert_eq!(failure(stream.is_idle()), first);
    });
}

#[test]
fn a_trap_is_an_error() {
    on_every_generation(|rig| {
        let stream = rig.device.stream();
        unsafe { stream.launch(&rig.kernel("trap"), Shape::new(1, 64), ()) }.unwrap();
        let failure = failure(stream.synchronize());
        assert!(matches!(failure.cause, Cause::Trap | Cause::Abort), "{failure}");
        assert_eq!(failure.kernels, ["trap"]);
    });
}

#[test]
fn polling_alone_finds_a_fault() {
    on(&["gfx1100"], |rig| {
        let stream = rig.device.stream();
        rig.store(&stream, WILD, 1);
        let event = stream.record().unwrap();
        let answer = std::iter::repeat_with(|| event.is_complete())
            .take(1_000_000)
            .find(|answer| answer != &Ok(false));
        assert!(matches!(failure(answer.unwrap()).cause, Cause::PageFault { .. }));
    });
}

#[test]
fn a_fault_wakes_every_waiter_on_every_gpu() {
    for driver_minor in [11, Config::default().driver_minor] {
        let rig = Rig::new(Config {
            deterministic: false,
            driver_minor,
            ..config("gfx1100+gfx942", None)
        });
        let (faulty, elsewhere) = (rig.device.stream(), rig.runtime.device(1).unwrap().stream());
        let gate = rig.gate(&faulty);
        rig.store(&faulty, WILD, 1);
        elsewhere.wait(&faulty.record().unwrap()).unwrap();
        std::thread::scope(|scope| {
            let waiters = [&faulty, &faulty, &elsewhere]
                .map(|stream| scope.spawn(|| failure(stream.synchronize())));
            gate.open();
            waiters.into_iter().for_each(|waiter| assert_eq!(waiter.join().unwrap().device, 0));
        });
    }
}
