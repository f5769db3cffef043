//! The committed kernels, on every architecture and down both paths to memory.

use sim_isa::{
    AccessKind, Arch, CodeCache, DispatchError, ErrorKind, Fault, FaultCause, Status, Workgroup,
};

use crate::gpu::{Gpu, Module};

const TESTS: &[u8] = include_bytes!("../../../../rt-core/tests/kernels/tests.hipfb");
const SAXPY: &[u8] = include_bytes!("../../../../examples/kernels/saxpy.hipfb");

fn on_every_gpu(image: &[u8], test: impl Fn(&mut Gpu, &Module)) {
    for (arch, opens_windows) in
        Arch::ALL.into_iter().flat_map(|arch| [(arch, true), (arch, false)])
    {
        println!("on {arch:?}, with windows: {opens_windows}");
        let mut gpu = Gpu::new(arch);
        gpu.opens_windows = opens_windows;
        let module = gpu.load(image);
        test(&mut gpu, &module);
    }
}

fn launch(gpu: &mut Gpu, module: &Module, name: &str, [items, group]: [u32; 2], arguments: &[u64]) {
    let dispatch = gpu.dispatch(module, name, [items, 1, 1], [group, 1, 1], arguments);
    gpu.run(&dispatch).unwrap();
}

#[test]
fn saxpy_stops_at_the_end_of_its_arrays() {
    on_every_gpu(SAXPY, |gpu, module| {
        let x: Vec<f32> = (0..512).map(|i| i as f32).collect();
        let (x, y) = (gpu.upload(&x), gpu.upload(&[0.5f32; 512]));
        launch(gpu, module, "saxpy", [512, 256], &[300, 3f32.to_bits().into(), x, y]);
        let expected = (0..512).map(|i| if i < 300 { 3.0 * i as f32 + 0.5 } else { 0.5 });
        assert_eq!(gpu.download::<f32>(y, 512), expected.collect::<Vec<_>>());
    });
}

#[test]
fn work_items_know_their_place_in_partial_workgroups() {
    on_every_gpu(TESTS, |gpu, module| {
        let out = gpu.allocate(11 * 7 * 5 * 80);
        let dispatch = gpu.dispatch(module, "geometry", [11, 7, 5], [8, 4, 3], &[out]);
        gpu.run(&dispatch).unwrap();
        for (i, words) in (0..).zip(gpu.download::<[u32; 20]>(out, 11 * 7 * 5)) {
            let (x, y, z) = (i % 11, i / 11 % 7, i / 77);
            assert_eq!(words[..6], [x % 8, y % 4, z % 3, x / 8, y / 4, z / 3]);
        }
    });
}

#[test]
fn each_lane_has_its_own_scratch_and_stack() {
    on_every_gpu(TESTS, |gpu, module| {
        let out = gpu.allocate(4 * 200);
        launch(gpu, module, "private_array", [200, 100], &[out, 100]);
        assert_eq!(gpu.download::<u32>(out, 200), Vec::from_iter((0..200).map(|i| 100 * i + 4950)));
        launch(gpu, module, "recurse", [200, 100], &[out, 40]);
        assert_eq!(gpu.download::<u32>(out, 200), Vec::from_iter(820..1020));
    });
}

#[test]
fn a_barrier_orders_lds_between_waves() {
    on_every_gpu(TESTS, |gpu, module| {
        let values = gpu.upload(&Vec::from_iter(0..1000u32));
        launch(gpu, module, "reverse", [1000, 1000], &[values]);
        assert_eq!(gpu.download::<u32>(values, 1000), Vec::from_iter((0..1000).rev()));
    });
}

#[test]
fn a_spinning_workgroup_sleeps_until_its_flag_is_set() {
    on_every_gpu(TESTS, |gpu, module| {
        let flag = gpu.allocate(8);
        let dispatch = gpu.dispatch(module, "spin", [128, 1, 1], [128, 1, 1], &[flag, flag + 4]);
        let (mut workgroup, mut code) = (Workgroup::new(&dispatch).unwrap(), CodeCache::default());
        workgroup.start([0; 3], 0);
        assert_eq!(workgroup.run(&mut code, gpu, 1), Ok(Status::Preempted));
        assert_eq!(workgroup.run(&mut code, gpu, 1 << 20), Ok(Status::Sleeping));
        gpu.bytes(flag, 1).unwrap()[0] = 7;
        assert_eq!(workgroup.run(&mut code, gpu, 1 << 20), Ok(Status::Finished));
        assert_eq!(gpu.download::<u32>(flag, 2), [7, 7]);
    });
}

#[test]
fn a_wild_store_is_a_fault_at_its_address() {
    on_every_gpu(TESTS, |gpu, module| {
        let dispatch = gpu.dispatch(module, "store", [1; 3], [1; 3], &[0xdead_0000, 1]);
        let error = gpu.run(&dispatch).unwrap_err();
        let fault =
            Fault { address: 0xdead_0000, kind: AccessKind::Write, cause: FaultCause::NotMapped };
        assert_eq!(error.kind, ErrorKind::Fault(fault));
        assert!((dispatch.entry + 4..dispatch.entry + 256).contains(&error.pc));
    });
}

#[test]
fn impossible_dispatches_are_refused() {
    on_every_gpu(TESTS, |gpu, module| {
        let mut dispatch = gpu.dispatch(module, "store", [1; 3], [1; 3], &[0, 1]);
        dispatch.lds_bytes = 1 << 20;
        assert!(matches!(Workgroup::new(&dispatch), Err(DispatchError::LdsSize { .. })));
        for size in [[0, 1, 1], [1025, 1, 1], [1 << 16, 1 << 16, 1]] {
            dispatch.workgroup_size = size;
            assert_eq!(Workgroup::new(&dispatch).err(), Some(DispatchError::WorkgroupSize(size)));
        }
    });
}
