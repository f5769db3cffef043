use crate::rig::*;
use rt_core::{Error, Shape, Stream};

fn check_private_array(rig: &Rig, stream: &Stream) {
    let mut out = rig.device.alloc::<u32>(256).unwrap();
    unsafe { stream.launch(&rig.kernel("private_array"), Shape::new(2, 128), (&mut out, 10u32)) }
        .unwrap();
    assert_eq!(stream.download(&out).unwrap(), (0..256).map(|i| 10 * i + 45).collect::<Vec<_>>());
}

/// Launches with each stack limit in turn, without waiting between them.
fn check_recursion(rig: &Rig, limits: &[u32]) -> rt_core::Result<()> {
    let (stream, recurse) = (rig.device.stream(), rig.kernel("recurse"));
    let outs: Vec<_> = limits.iter().map(|_| rig.device.alloc::<u32>(128).unwrap()).collect();
    let depth = |limit: u32| (limit / 32 - 2).min(100);
    for (&limit, out) in limits.iter().zip(&outs) {
        rig.device.set_stack_limit(limit)?;
        unsafe { stream.launch(&recurse, Shape::new(2, 64), (out, depth(limit))) }?;
    }
    for (&limit, out) in limits.iter().zip(&outs) {
        let sum = depth(limit) * (depth(limit) + 1) / 2;
        assert_eq!(stream.download(out)?, (sum..sum + 128).collect::<Vec<_>>());
    }
    Ok(())
}

#[test]
fn private_arrays_work_on_two_queues_at_once() {
    on_every_generation(|rig| {
        let (first, second) = (rig.device.stream(), rig.device.stream());
        let out = rig.device.alloc::<u32>(64).unwrap();
        unsafe { first.launch(&rig.kernel("private_array"), Shape::new(1, 64), (&out, 30u32)) }
            .unwrap();
        check_private_array(rig, &second);
        assert_eq!(
            first.download(&out).unwrap(),
            (0..64).map(|i| 30 * i + 435).collect::<Vec<_>>()
        );
    });
}

#[test]
fn scratch_grows_and_alternates_between_kept_and_one_off() {
    on_every_generation(|rig| {
        check_recursion(rig, &[128, 192, 128, 16 << 10, 128, 64 << 10, 16 << 10, 131_056, 192])
            .unwrap()
    });
}

#[test]
fn one_off_scratch_goes_back_to_the_driver() {
    on(&["gfx1100", "gfx942"], |rig| {
        check_recursion(rig, &[64 << 10]).unwrap();
        let before = rig.host.usage();
        check_recursion(rig, &[128_000]).unwrap();
        assert_eq!(rig.host.usage(), before);
    });
}

#[test]
fn a_full_gpu_runs_fewer_waves_or_refuses_and_recovers() {
    on(&["gfx1100,vram=256M"], |rig| {
        let stream = rig.device.stream();
        let _keeps_a_slab = rig.device.alloc::<u8>(1).unwrap();
        let fill_to = |spare: usize| {
            rig.device.alloc::<u8>(rig.device.memory_info().unwrap().free as usize - spare).unwrap()
        };

        let ballast = fill_to(4 << 20);
        check_private_array(rig, &stream);
        drop(ballast);
        let ballast = fill_to(0);
        assert!(matches!(check_recursion(rig, &[16 << 10]), Err(Error::OutOfMemory { .. })));
        drop(ballast);
        check_recursion(rig, &[16 << 10]).unwrap();
    });
}

#[test]
fn kept_scratch_yields_to_a_lower_threshold_and_to_allocations() {
    on(&["gfx1100,vram=256M", "gfx90a,vram=256M"], |rig| {
        let _keeps_a_slab = rig.device.alloc::<u8>(1).unwrap();
        let free = || rig.device.memory_info().unwrap().free;
        let at_first = free();
        check_recursion(rig, &[128]).unwrap();
        assert!(free() < at_first);
        drop(rig.device.alloc::<u8>(at_first as usize).unwrap());

        check_recursion(rig, &[128]).unwrap();
        rig.device.set_scratch_threshold(0).unwrap();
        assert_eq!(free(), at_first);
        check_recursion(rig, &[128]).unwrap();
        assert_eq!(free(), at_first);
    });
}

#[test]
fn a_stack_past_the_hardware_limit_is_refused() {
    let rig = Rig::of("gfx942");
    assert!(rig.device.set_stack_limit(131_057).is_err());
    assert_eq!(rig.device.stack_limit(), 1024);
}

#[test]
fn a_cooperative_grid_whose_scratch_cannot_be_addressed_is_refused() {
    let rig = Rig::of("gfx1100");
    let (stream, recurse) = (rig.device.stream(), rig.kernel("recurse"));
    let blocks = recurse.resident_blocks(64, 0);
    let out = rig.device.alloc::<u32>(64 * blocks as usize).unwrap();
    rig.device.set_stack_limit(rt_core::Device::MAX_STACK_BYTES).unwrap();
    let launch = |blocks| unsafe {
        stream.launch_cooperative(&recurse, Shape::new(blocks, 64), (&out, 3u32))
    };
    assert!(matches!(launch(blocks), Err(Error::OutOfMemory { bytes }) if bytes > 4 << 30));
    launch(1).unwrap();
    assert_eq!(stream.download(&out).unwrap()[..2], [6, 7]);
}
