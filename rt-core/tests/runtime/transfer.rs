mod model;
mod routes;

use crate::rig::*;
use rt_core::{
    Error, GpuAddress,
    copy::{Extent, Pitched, Transfer},
};
use sim_device::{Config, Record};

/// Each side of every threshold: a kernel's edges, the argument ring, SDMA, and staging's pieces.
const SIZES: [usize; 8] =
    [1, 15, 4099, 16 << 10, (16 << 10) + 1, 1 << 20, (1 << 20) + 3, (2 << 20) + 600];

#[test]
fn every_size_and_alignment_arrives_and_stays_in_bounds() {
    on(&["gfx90a", "gfx942", "gfx1100", "gfx1100,small-bar,no-atomics", "gfx1201"], |rig| {
        let stream = rig.device.stream();
        for (nth, size) in SIZES.into_iter().enumerate() {
            let (offset, data) = (nth * 5 % 16, noise(nth as u64, size));
            let mut expected = noise(99, size + 32);
            let buffer = stream.upload(&expected).unwrap();
            unsafe { stream.copy_raw(pointer(buffer.address()).add(offset), data.as_ptr(), size) }
                .unwrap();
            expected[offset..offset + size].copy_from_slice(&data);
            assert!(stream.download(&buffer).unwrap() == expected, "{size} bytes");
        }
    });
}

#[test]
fn a_chain_through_every_kind_of_memory_keeps_its_order() {
    on(&[&GENERATIONS[..], &["gfx942+gfx1100"]].concat(), |rig| {
        let (stream, last) = (rig.device.stream(), rig.runtime.devices().last().unwrap());
        for size in [100, 40_000] {
            let data = noise(size as u64, size);
            let pinned = [(); 3].map(|()| rig.device.alloc_pinned::<u8>(size).unwrap());
            let local = [(); 3].map(|()| rig.device.alloc::<u8>(size).unwrap());
            let peer = [(); 2].map(|()| last.alloc::<u8>(size).unwrap());
            let mut result = vec![0; size];
            let stops = [
                pinned[0].address(),
                local[0].address(),
                local[1].address(),
                pinned[1].address(),
                pinned[2].address(),
                peer[0].address(),
                peer[1].address(),
                local[2].address(),
            ];
            let chain =
                [&[data.as_ptr().cast_mut()], &stops.map(pointer)[..], &[result.as_mut_ptr()]]
                    .concat();
            chain
                .windows(2)
                .for_each(|pair| unsafe { stream.copy_raw(pair[1], pair[0], size) }.unwrap());
            assert!(result == data, "{size} bytes");
        }
    });
}

#[test]
fn fills_take_any_element_size_and_alignment() {
    on_every_generation(|rig| {
        let stream = rig.device.stream();
        let mut expected = noise(1, 10_000);
        let buffer = stream.upload(&expected).unwrap();
        unsafe {
            stream.fill_raw(buffer.address() + 3, 0xabu8, 5001).unwrap();
            stream.fill_raw(buffer.address() + 6002, 0x1234u16, 7).unwrap();
            stream.fill_raw(buffer.address() + 7001, 0x0102_0304u32, 700).unwrap();
        }
        expected[3..5004].fill(0xab);
        expected[6002..6016].copy_from_slice(&[0x34, 0x12].repeat(7));
        expected[7001..9801].copy_from_slice(&[4, 3, 2, 1].repeat(700));
        assert!(stream.download(&buffer).unwrap() == expected);
    });
}

#[test]
fn large_copies_use_sdma_and_wrap_its_ring() {
    let rig = Rig::new(Config { trace: true, ..config("gfx1100", None) });
    let (stream, size) = (rig.device.stream(), 20_000);
    let (mut pinned, buffer) =
        (rig.device.alloc_pinned::<u8>(size).unwrap(), rig.device.alloc::<u8>(size).unwrap());
    rig.host.take_trace();
    for round in 0..700 {
        pinned[0] = round as u8;
        unsafe { stream.copy_and_wait(pointer(buffer.address()), pinned.as_ptr(), size) }.unwrap();
    }
    let is_copy = |record: &&Record| matches!(record, Record::Sdma { words, .. } if words[0] == 1);
    assert_eq!(rig.host.take_trace().iter().filter(is_copy).count(), 700);
    assert_eq!(stream.download(&buffer).unwrap()[0], 699u32 as u8);
}

/// A copy that waits must not hold up another stream's, however many are waiting.
#[test]
fn blocked_copies_delay_no_other_stream() {
    on(&["gfx1100", "gfx942"], |rig| {
        let data = noise(5, 40_000);
        let mut pinned = rig.device.alloc_pinned::<u8>(data.len()).unwrap();
        pinned.copy_from_slice(&data);
        let lanes =
            [(); 6].map(|()| (rig.device.stream(), rig.device.alloc::<u8>(data.len()).unwrap()));
        let [blocked @ .., (free, buffer)] = &lanes;
        let gates = blocked.each_ref().map(|(stream, _)| rig.gate(stream));
        for (stream, buffer) in &lanes {
            unsafe { stream.copy_raw(pointer(buffer.address()), pinned.as_ptr(), data.len()) }
                .unwrap();
        }
        assert!(free.download(buffer).unwrap() == data);
        gates.iter().for_each(Gate::open);
        blocked
            .iter()
            .for_each(|(stream, buffer)| assert!(stream.download(buffer).unwrap() == data));
    });
}

#[test]
fn bad_ranges_are_refused() {
    let rig = Rig::of("gfx1100");
    let (stream, mut buffer) = (rig.device.stream(), rig.device.alloc::<u8>(10).unwrap());
    let (start, freed) = (buffer.address(), rig.device.alloc::<u8>(10).unwrap().address());
    let upload =
        |to: GpuAddress, bytes| unsafe { stream.copy_raw(pointer(to), [0; 16].as_ptr(), bytes) };
    assert_eq!(
        upload(start + 4, 7),
        Err(Error::Overrun { address: start + 4, bytes: 7, available: 6 })
    );
    assert_eq!(upload(freed, 1), Err(Error::NotAllocated(freed)));
    assert_eq!(upload(GpuAddress::NULL, 1), Err(Error::NotAllocated(GpuAddress::NULL)));
    assert!(matches!(
        unsafe { stream.fill_raw(start, 0u32, usize::MAX) },
        Err(Error::Overrun { .. })
    ));
    assert_eq!(stream.write(&mut buffer, &[0; 9]), Err(Error::Lengths(10, 9)));
    let stranger = Rig::of("gfx1100");
    assert!(matches!(stranger.device.stream().download(&buffer), Err(Error::Invalid(_))));
}

#[test]
fn bad_boxes_are_refused_and_write_nothing() {
    let rig = Rig::of("gfx1100");
    let (stream, data) = (rig.device.stream(), noise(1, 100));
    let buffer = stream.upload(&data).unwrap();
    let side =
        |row_pitch, slice_pitch| Pitched { address: buffer.address(), row_pitch, slice_pitch };
    let fill = |dst, extent| {
        Transfer::fill_box(dst, 0u16, extent).and_then(|fill| unsafe { stream.transfer(&fill) })
    };
    assert_eq!(fill(side(7, 0), Extent::new(8, 2, 1)), Err(Error::Pitch { pitch: 7, row: 8 }));
    assert_eq!(
        fill(side(10, 51), Extent::new(10, 5, 2)),
        Err(Error::Overrun { address: buffer.address(), bytes: 101, available: 100 })
    );
    let unusable = [
        (side(10, 49), Extent::new(10, 5, 2)),
        (side(10, 50), Extent::new(9, 5, 2)),
        (side(1 << 63, 0), Extent::new(2, 3, 1)),
        (side(2, 1 << 62), Extent::new(2, 2, 5)),
        (side(1 << 32, 0), Extent::new(1 << 32, 1 << 32, 1)),
    ];
    for (dst, extent) in unusable {
        assert!(matches!(fill(dst, extent), Err(Error::Invalid(_))), "{dst:?} {extent:?}");
    }
    assert!(matches!(side(1 << 63, 0).at(0, 2, 0), Err(Error::Invalid(_))));
    assert_eq!(fill(side(0, 0), Extent::new(usize::MAX - 1, 0, usize::MAX)), Ok(()));
    assert_eq!(stream.download(&buffer).unwrap(), data);
}
