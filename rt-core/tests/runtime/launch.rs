use crate::rig::*;
use rt_core::{Error, LaunchError, RawArguments, Shape};

#[test]
fn saxpy_gives_the_right_answer() {
    on_every_generation(|rig| {
        let stream = rig.device.stream();
        let saxpy = unsafe { rig.device.load(SAXPY) }.unwrap().kernel("saxpy").unwrap();
        let values: Vec<f32> = (0..1000).map(|i| i as f32).collect();
        let (x, mut y) = (stream.upload(&values).unwrap(), stream.upload(&values).unwrap());
        unsafe { stream.launch(&saxpy, Shape::covering(1000, 256), (1000u32, 2.0f32, &x, &mut y)) }
            .unwrap();
        assert_eq!(
            stream.download(&y).unwrap(),
            values.iter().map(|x| 3.0 * x).collect::<Vec<_>>()
        );
    });
}

#[test]
fn kernels_are_told_their_geometry() {
    on_every_generation(|rig| {
        let (threads, block) = ([7, 5, 4], [3, 2, 4]);
        let (stream, mut out) =
            (rig.device.stream(), rig.device.alloc::<[u32; 20]>(7 * 5 * 4).unwrap());
        let shape = Shape::exactly(threads, block).with_shared_memory(100);
        unsafe { stream.launch(&rig.kernel("geometry"), shape, (&mut out,)) }.unwrap();
        for (index, seen) in stream.download(&out).unwrap().into_iter().enumerate() {
            let [x, y, z] = [index % 7, index / 7 % 5, index / 35].map(|at| at as u32);
            let (local, group) = ([x % 3, y % 2, z], [x / 3, y / 2, 0]);
            let expected = [&local[..], &group, &[2, 2, 1], &block, &[1, 1, 0], &[0; 3], &[3, 100]];
            assert_eq!(seen[..], expected.concat());
        }
    });
}

#[test]
fn blocks_get_dynamic_shared_memory() {
    on_every_generation(|rig| {
        let stream = rig.device.stream();
        let mut values = stream.upload(&(0..256).collect::<Vec<u32>>()).unwrap();
        let shape = Shape::new(2, 128).with_shared_memory(4 * 128);
        unsafe { stream.launch(&rig.kernel("reverse"), shape, (&mut values,)) }.unwrap();
        assert_eq!(
            stream.download(&values).unwrap(),
            (0..128).rev().chain((128..256).rev()).collect::<Vec<_>>()
        );
    });
}

#[test]
fn variables_are_initialised_relocated_and_reachable() {
    on_every_generation(|rig| {
        let (stream, mut out) = (rig.device.stream(), rig.device.alloc::<u32>(1).unwrap());
        unsafe { stream.launch(&rig.kernel("count"), Shape::new(1, 1), (&mut out,)) }.unwrap();
        assert_eq!(stream.download(&out).unwrap(), [42]);

        let (counter, mut value) = (rig.module.variable("counter").unwrap(), 0u32);
        unsafe {
            stream.copy_and_wait((&raw mut value).cast(), pointer(counter.address), counter.bytes)
        }
        .unwrap();
        assert_eq!(value, 43);
    });
}

#[test]
fn constructors_run_at_load() {
    on(&["gfx1100"], |rig| {
        let module =
            unsafe { rig.device.load(include_bytes!("../kernels/fixture-v5.co")) }.unwrap();
        let mut first = 0u32;
        let zeros = pointer(module.variable("zeros").unwrap().address);
        unsafe { rig.device.stream().copy_and_wait((&raw mut first).cast(), zeros, 4) }.unwrap();
        assert_eq!(first, 1);
    });
}

/// More launches than either ring holds, each of which depends on the one before.
#[test]
fn the_rings_wrap() {
    const LAUNCHES: u32 = 9000;
    on(&["gfx1100"], |rig| {
        let (stream, count) = (rig.device.stream(), rig.kernel("count"));
        let out = rig.device.alloc::<u32>(LAUNCHES as usize).unwrap();
        let padding = rig.device.alloc::<u8>(9000).unwrap();
        for index in 0..LAUNCHES {
            unsafe {
                stream.launch(&count, Shape::new(1, 1), (out.address() + 4 * u64::from(index),))
            }
            .unwrap();
            if index > 5000 && index % 16 == 0 {
                unsafe { stream.copy_raw(pointer(padding.address()), [0; 9000].as_ptr(), 9000) }
                    .unwrap();
            }
        }
        assert_eq!(stream.download(&out).unwrap(), (42..42 + LAUNCHES).collect::<Vec<_>>());
    });
}

#[test]
fn bad_launches_name_their_fault_and_harm_nothing() {
    let rig = Rig::of("gfx1100+gfx1100");
    let (stream, store, out) =
        (rig.device.stream(), rig.kernel("store"), rig.device.alloc::<u32>(1).unwrap());
    let problem = |result| match result {
        Err(Error::Launch { kernel, problem }) if &*kernel == "store" => problem,
        other => panic!("{other:?}"),
    };
    let one = Shape::new(1, 1);
    let shaped = |shape| problem(unsafe { stream.launch(&store, shape, (&out, 1u32)) });
    assert_eq!(shaped(Shape::new([1, 0], 1)), LaunchError::EmptyGrid);
    assert_eq!(shaped(Shape::covering(8, 0)), LaunchError::EmptyBlock);
    assert_eq!(shaped(Shape::new(1, [32, 33])), LaunchError::Block { threads: 1056, limit: 1024 });
    assert_eq!(
        shaped(Shape::new(1, [1 << 22; 3])),
        LaunchError::Block { threads: u64::MAX, limit: 1024 }
    );
    assert_eq!(shaped(Shape::new(1 << 24, 256)), LaunchError::Grid { threads: 1 << 32 });
    assert_eq!(
        shaped(one.with_shared_memory(65537)),
        LaunchError::SharedMemory { bytes: 65537, limit: 65536 }
    );
    unsafe {
        assert_eq!(
            problem(stream.launch(&store, one, (&out,))),
            LaunchError::ArgumentCount { expected: 2, given: 1 }
        );
        assert_eq!(
            problem(stream.launch(&store, one, (&out, 1u64))),
            LaunchError::ArgumentSize { index: 1, expected: 4, given: 8 }
        );
        assert_eq!(
            problem(stream.launch_raw(&store, &one, RawArguments::Packed(&[0; 10]))),
            LaunchError::ArgumentBytes { expected: 12, given: 10 }
        );
        assert_eq!(
            problem(stream.launch_raw(
                &store,
                &one,
                RawArguments::Pointers([std::ptr::null(); 2].as_ptr())
            )),
            LaunchError::NullArgument(0)
        );
        let elsewhere = rig.runtime.device(1).unwrap().stream();
        assert_eq!(
            problem(elsewhere.launch(&store, one, (&out, 1u32))),
            LaunchError::WrongDevice { loaded: 0, stream: 1 }
        );
        // More refusals than the argument ring could hold launches.
        (0..20_000).for_each(|_| assert!(stream.launch(&store, one, ()).is_err()));
    }
    rig.store(&stream, out.address(), 7);
    assert_eq!(stream.download(&out).unwrap(), [7]);
    assert_eq!(
        rig.module.kernel("stor").err().unwrap().to_string(),
        "the module has no kernel named \"stor\""
    );
}
