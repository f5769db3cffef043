//! The fences of a replay. `cargo xtask mutants` shows that these tests see a missing one.

use super::*;
use rt_core::copy::Transfer;

#[test]
fn each_wave_sees_what_the_work_before_it_wrote() {
    on_both_backends(&["gfx1100", "gfx90a"], |rig, backend| {
        let (stream, words) = (rig.device.stream(), rig.device.alloc::<u32>(5 * 64).unwrap());
        let word = |index: u64| words.address() + 256 * index;
        let mut executable = chain((0..3).map(|hop| relay(rig, word(hop + 1), word(hop))), backend);
        for value in 1..9 {
            rig.store(&stream, word(0), value);
            executable.launch(&stream).unwrap();
            let last = (word(4) + 4 * u64::from(value), word(3));
            unsafe { stream.launch(&rig.kernel("relay"), Shape::new(1, 1), last) }.unwrap();
        }
        assert_eq!(stream.download(&words).unwrap()[257..265], [1, 2, 3, 4, 5, 6, 7, 8]);
    });
}

#[test]
fn a_replay_keeps_its_place_behind_a_slow_kernel() {
    on_both_backends(&["gfx1100"], |rig, backend| {
        let (stream, words) = (rig.device.stream(), rig.device.alloc_pinned::<u32>(1).unwrap());
        let gate = rig.gate(&stream);
        chain([store(rig, words.address(), 1)], backend).launch(&stream).unwrap();
        rig.host.settle();
        assert_eq!(*words, [0]);
        gate.open();
        stream.synchronize().unwrap();
        assert_eq!(*words, [1]);
    });
}

#[test]
fn a_replay_sees_what_the_host_wrote_after_a_wait() {
    on_both_backends(&["gfx950", "gfx1201"], |rig, backend| {
        let (stream, mut words) =
            (rig.device.stream(), rig.device.alloc_pinned::<u32>(128).unwrap());
        let mut executable = chain([relay(rig, words.address() + 256, words.address())], backend);
        let other = rig.device.stream();
        for value in 1..5 {
            // The word shares a line with one that another stream caches after the wait.
            let cache = (words.address() + 260, words.address() + 4);
            unsafe { other.launch(&rig.kernel("relay"), Shape::new(1, 1), cache) }.unwrap();
            rig.host.settle();
            words[0] = value;
            executable.launch(&stream).unwrap();
            stream.synchronize().unwrap();
            assert_eq!(words[64], value);
        }
    });
}

/// The word shares a line with one that the replay before cached.
#[test]
fn a_copy_sees_what_the_host_wrote_without_a_wait() {
    on_both_backends(&["gfx950", "gfx1201"], |rig, backend| {
        let (stream, mut words) = (rig.device.stream(), rig.device.alloc_pinned::<u32>(2).unwrap());
        let out = rig.device.alloc::<u32>(2).unwrap();
        let mut executables = [0, 4].map(|offset| {
            let copy = Transfer::copy(out.address() + offset, words.address() + offset, 4);
            chain([unsafe { Operation::transfer(&rig.device, copy) }.unwrap()], backend)
        });
        for (index, executable) in executables.iter_mut().enumerate() {
            words[index] = 5 + index as u32;
            executable.launch(&stream).unwrap();
            rig.host.settle();
        }
        assert_eq!(stream.download(&out).unwrap(), [5, 6]);
    });
}
