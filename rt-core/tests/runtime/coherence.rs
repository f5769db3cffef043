//! Each test has the GPU cache something, changes it by another path, and reads it again. Only
//! harsh machines keep stale lines, and `cargo xtask mutants` shows that these see a missing fence.

use crate::rig::*;
use rt_core::{GpuAddress, Shape, Stream};

/// Has a kernel copy one word, without any fence of its own.
fn relay(rig: &Rig, stream: &Stream, to: GpuAddress, from: GpuAddress) {
    unsafe { stream.launch(&rig.kernel("relay"), Shape::new(1, 1), (to, from)) }.unwrap();
}

#[test]
fn each_kernel_sees_what_the_one_before_wrote_cooperative_or_not() {
    on(&["gfx1100", "gfx942"], |rig| {
        let (stream, words) = (rig.device.stream(), rig.device.alloc::<u32>(256).unwrap());
        let word = |index: u64| words.address() + 256 * index;
        for value in 1..9 {
            rig.store(&stream, word(0), value);
            relay(rig, &stream, word(1), word(0));
            let (kernel, arguments) = (rig.kernel("relay"), (word(2), word(1)));
            unsafe { stream.launch_cooperative(&kernel, Shape::new(1, 1), arguments) }.unwrap();
            relay(rig, &stream, word(3), word(2));
            assert_eq!(stream.download(&words).unwrap()[192], value);
        }
    });
}

#[test]
fn a_cooperative_launch_keeps_its_place_among_slow_kernels() {
    on(&["gfx1100"], |rig| {
        let (stream, words) = (rig.device.stream(), rig.device.alloc_pinned::<u32>(64).unwrap());
        let (one, flag, done) = (Shape::new(1, 1), words.address(), words.address() + 128);
        // A first launch sets things up, with fences of its own.
        unsafe { stream.launch_cooperative(&rig.kernel("store"), one, (done, 0u32)) }.unwrap();
        rig.host.settle();
        let gate = rig.gate(&stream);
        unsafe { stream.launch_cooperative(&rig.kernel("store"), one, (done, 1u32)) }.unwrap();
        unsafe { stream.launch_cooperative(&rig.kernel("spin"), one, (flag, flag + 4)) }.unwrap();
        rig.store(&stream, done, 2);
        let settled = || {
            rig.host.settle();
            unsafe { pointer(done).read_volatile() }
        };
        let before_the_gate = settled();
        gate.open();
        let before_the_flag = settled();
        unsafe { pointer(flag).write_volatile(1) };
        assert_eq!([before_the_gate, before_the_flag, settled()], [0, 1, 2]);
    });
}

/// The word shares a line with one that a kernel has cached since the last fence of this stream.
#[test]
fn kernels_see_what_the_host_wrote_beside_cached_words() {
    for (gpu, same_stream) in [("gfx1201", true), ("gfx950", false)] {
        on(&[gpu], |rig| {
            let (stream, other) = (rig.device.stream(), rig.device.stream());
            let mut words = rig.device.alloc_pinned::<u32>(128).unwrap();
            let (from, to) = (words.address(), words.address() + 256);
            relay(rig, &other, to, from);
            relay(rig, &stream, to, from);
            stream.record().unwrap();
            rig.host.settle();
            relay(rig, if same_stream { &stream } else { &other }, to, from);
            rig.host.settle();
            words[1] = 7;
            relay(rig, &stream, to + 4, from + 4);
            stream.synchronize().unwrap();
            assert_eq!(words[65], 7);
        });
    }
}

#[test]
fn a_callback_and_the_kernels_around_it_see_each_other() {
    on(&["gfx950", "gfx1201"], |rig| {
        let (stream, words) = (rig.device.stream(), rig.device.alloc_pinned::<u32>(128).unwrap());
        let address = words.address();
        for value in 1..5 {
            rig.store(&stream, address, value);
            let pass_on = move |_| unsafe { pointer(address + 4).copy_from(pointer(address), 4) };
            stream.call(pass_on).unwrap();
            relay(rig, &stream, address + 256, address + 4);
            rig.host.settle();
            while !stream.is_idle().unwrap() {
                _ = rig.runtime.poll();
                rig.host.settle();
            }
            assert_eq!(words[64], value);
        }
    });
}

#[test]
fn a_value_is_written_after_the_host_can_see_earlier_work() {
    on(&["gfx950", "gfx1201"], |rig| {
        let (stream, words) = (rig.device.stream(), rig.device.alloc_pinned::<u32>(128).unwrap());
        for value in 1..3u32 {
            rig.store(&stream, words.address(), value);
            unsafe { stream.write_value(words.address() + 256, value) }.unwrap();
            rig.host.settle();
            assert_eq!([words[0], words[64]], [value; 2]);
        }
    });
}

/// The other streams stay busy, so the second needs a new queue.
#[test]
fn a_new_queue_does_not_see_what_another_left_in_the_caches() {
    on(&["gfx950"], |rig| {
        let (first, second) = (rig.device.stream(), rig.device.stream());
        let mut words = rig.device.alloc_pinned::<u32>(128).unwrap();
        let others = [(); 3].map(|()| rig.device.stream());
        let mut gates: Vec<_> = others.iter().map(|stream| rig.gate(stream)).collect();
        rig.host.settle();
        relay(rig, &first, words.address() + 256, words.address());
        gates.push(rig.gate(&first));
        rig.host.settle();
        words[1] = 7;
        relay(rig, &second, words.address() + 384, words.address() + 4);
        second.record().unwrap();
        rig.host.settle();
        gates.iter().for_each(Gate::open);
        assert_eq!(words[96], 7);
    });
}

#[test]
fn kernels_see_what_the_host_wrote_after_a_wait() {
    on_every_generation(|rig| {
        let (stream, mut words) =
            (rig.device.stream(), rig.device.alloc_pinned::<u32>(128).unwrap());
        for value in 1..5 {
            words[0] = value;
            relay(rig, &stream, words.address() + 256, words.address());
            stream.synchronize().unwrap();
            assert_eq!(words[64], value);
        }
    });
}

/// The word shares a line with one that a kernel cached after the last wait.
#[test]
fn copies_see_what_the_host_wrote_without_a_wait() {
    on_every_generation(|rig| {
        let (stream, mut words) = (rig.device.stream(), rig.device.alloc_pinned::<u32>(2).unwrap());
        let out = rig.device.alloc::<u32>(2).unwrap();
        for index in 0..2 {
            words[index] = 5 + index as u32;
            let offset = 4 * index as u64;
            unsafe {
                stream.copy_raw(
                    pointer(out.address() + offset),
                    pointer(words.address() + offset),
                    4,
                )
            }
            .unwrap();
            rig.host.settle();
        }
        assert_eq!(stream.download(&out).unwrap(), [5, 6]);
    });
}

#[test]
fn kernels_and_sdma_see_each_other() {
    const WORDS: usize = 8192;
    on_every_generation(|rig| {
        let (copier, computer) = (rig.device.stream(), rig.device.stream());
        let (mut pinned, mut buffer) =
            (rig.device.alloc_pinned(WORDS).unwrap(), rig.device.alloc::<u32>(WORDS).unwrap());
        for value in 1..5 {
            pinned.fill(value);
            copier.write(&mut buffer, &pinned).unwrap();
            relay(rig, &computer, buffer.address() + 4096, buffer.address());
            rig.store(&computer, buffer.address() + 8192, 100 + value);
            computer.read(&buffer, &mut pinned).unwrap();
            assert_eq!([pinned[1024], pinned[2048]], [value, 100 + value]);
            relay(rig, &computer, buffer.address() + 4096, buffer.address());
            computer.synchronize().unwrap();
        }
    });
}

#[test]
fn one_gpu_sees_what_another_wrote_before_an_event() {
    on(&["gfx950+gfx950", "gfx1201+gfx1100", "gfx942+gfx90a"], |rig| {
        let other = rig.runtime.device(1).unwrap();
        let store = unsafe { other.load(KERNELS) }.unwrap().kernel("store").unwrap();
        let (reader, writer) = (rig.device.stream(), other.stream());
        let (words, out) =
            (rig.device.alloc_pinned::<u32>(2).unwrap(), rig.device.alloc::<u32>(1).unwrap());
        for value in 1..5u32 {
            relay(rig, &reader, out.address(), words.address() + 4);
            rig.host.settle();
            unsafe { writer.launch(&store, Shape::new(1, 1), (&words, value)) }.unwrap();
            reader.wait(&writer.record().unwrap()).unwrap();
            relay(rig, &reader, out.address(), words.address());
            assert_eq!(reader.download(&out).unwrap(), [value]);
        }
    });
}

#[test]
fn new_code_replaces_old_at_the_same_address() {
    on_every_generation(|rig| {
        let (stream, mut out) = (rig.device.stream(), rig.device.alloc::<u32>(1).unwrap());
        let mut addresses = Vec::new();
        for value in 1..4u32 {
            // The constant in `answer` is an instruction's literal.
            let image = replace(KERNELS, 0x5eed_c0de, value);
            let module = unsafe { rig.device.load(&image) }.unwrap();
            unsafe {
                stream.launch(&module.kernel("answer").unwrap(), Shape::new(1, 1), (&mut out,))
            }
            .unwrap();
            assert_eq!(stream.download(&out).unwrap(), [value]);
            addresses.push(module.variable("counter").unwrap().address);
        }
        assert_eq!(addresses[1], addresses[2]);
    });
}

fn replace(image: &[u8], from: u32, to: u32) -> Vec<u8> {
    let mut image = image.to_vec();
    for at in 0..image.len() - 4 {
        if image[at..at + 4] == from.to_le_bytes() {
            image[at..at + 4].copy_from_slice(&to.to_le_bytes());
        }
    }
    image
}
