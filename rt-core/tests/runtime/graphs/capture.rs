//! The mark that a capture puts on a stream.

use super::*;
use rt_core::{RawArguments, Stream, StreamOptions};

fn try_store(rig: &Rig, stream: &Stream, address: GpuAddress, value: u32) -> bool {
    let values: [&[u8]; 2] = [&address.get().to_le_bytes(), &value.to_le_bytes()];
    unsafe {
        stream.try_launch(&rig.kernel("store"), &Shape::new(1, 1), RawArguments::Values(&values))
    }
}

#[test]
fn a_marked_stream_refuses_everything_and_keeps_its_earlier_work() {
    let rig = Rig::of("gfx1100");
    let (stream, mut out) = (rig.device.stream(), rig.device.alloc::<u32>(1).unwrap());
    let mut executable = chain([Operation::on_stream(None, |_| unreachable!())], Backend::Aql);
    let (event, gate) = (stream.record().unwrap(), rig.gate(&stream));
    assert!(try_store(&rig, &stream, out.address(), 1));

    stream.set_capturing(true);
    assert!(stream.is_capturing() && !try_store(&rig, &stream, out.address(), 2));
    assert!(!stream.capture_was_disturbed() && rig.device.null_stream().is_idle().unwrap());
    let refusals = [
        stream.fill(&mut out, 3).err(),
        stream.record().err(),
        stream.wait(&event).err(),
        stream.synchronize().err(),
        stream.is_idle().err(),
        stream.call(|_| ()).err(),
        executable.launch(&stream).err(),
    ];
    assert_eq!(refusals, [const { Some(Error::Capturing) }; 7]);
    assert!(stream.capture_was_disturbed());

    stream.set_capturing(false);
    assert!(!stream.is_capturing() && !stream.is_idle().unwrap());
    gate.open();
    assert_eq!(stream.download(&out).unwrap(), [1]);
    stream.set_capturing(true);
    assert!(!stream.capture_was_disturbed());
}

#[test]
fn the_null_stream_is_refused_while_any_blocking_stream_is_marked() {
    let rig = Rig::of("gfx1100");
    let (null, out) = (rig.device.null_stream(), rig.device.alloc::<u32>(1).unwrap());
    let blocking =
        || rig.device.stream_with(StreamOptions { blocking: true, ..StreamOptions::default() });
    rig.store(&null, out.address(), 1);
    let streams = [blocking(), blocking()];
    streams.iter().for_each(|stream| stream.set_capturing(true));
    assert!(
        null.follows_capture() && !null.is_capturing() && !try_store(&rig, &null, out.address(), 2)
    );
    assert_eq!(null.synchronize(), Err(Error::CapturingImplicitly));
    assert!(streams.iter().all(Stream::capture_was_disturbed));

    streams[0].set_capturing(false);
    assert!(null.follows_capture());
    drop(streams);
    assert!(!null.follows_capture() && try_store(&rig, &null, out.address(), 3));
    assert_eq!(null.download(&out).unwrap(), [3]);
}
