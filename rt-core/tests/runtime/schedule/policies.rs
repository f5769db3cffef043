//! What each shipped policy decides. The machine stands still while work is submitted.

use super::*;

fn store_on(rig: &Rig, streams: &[&Stream]) {
    let out = rig.device.alloc::<u32>(1).unwrap();
    streams.iter().for_each(|stream| rig.store(stream, out.address(), 1));
    rig.device.synchronize().unwrap();
}

#[test]
fn priority_lets_urgent_work_pass_a_backlog() {
    for (policy, high) in [
        ("priority:window=1", Priority::High),
        ("priority:window=1,priority.2=high", Priority::Low),
    ] {
        let (rig, log) = under_named(policy);
        let (batch, urgent) = (rig.device.stream(), stream_of(&rig, high));
        store_on(&rig, &[&batch, &batch, &batch, &urgent, &urgent]);
        assert_eq!(log.order(), [1, 2, 2, 1, 1]);
    }
}

#[test]
fn edf_runs_the_earliest_deadline_first() {
    let (rig, log) = under_named("edf:window=1,deadline.2=500ms,deadline.high=10ms");
    let (lax, middling) = (rig.device.stream(), rig.device.stream());
    let urgent = stream_of(&rig, Priority::High);
    store_on(&rig, &[&lax, &lax, &middling, &urgent, &middling, &urgent]);
    assert_eq!(log.order(), [1, 3, 3, 2, 2, 1]);
    assert_eq!(log.0.lock().unwrap().most_in_flight, 1);
}

#[test]
fn fair_shares_time_by_weight_and_not_by_count() {
    let (rig, log) = under_named("fair:weight.1=3");
    let (streams, out) =
        ([(); 2].map(|()| rig.device.stream()), rig.device.alloc::<u32>(64 * 64).unwrap());
    for _ in 0..100 {
        for (stream, blocks) in streams.iter().zip([64, 16]) {
            let shape = Shape::new(blocks, 64).with_shared_memory(256);
            unsafe { stream.launch(&rig.kernel("reverse"), shape, (out.address(),)) }.unwrap();
        }
    }
    rig.device.synchronize().unwrap();

    // Until the first of them runs out of work.
    let (mut used, mut left) = ([0.0; 2], [100; 2]);
    for (work, ran) in &log.0.lock().unwrap().completed {
        let stream = work.stream.number as usize - 1;
        if !left.contains(&0) {
            used[stream] += ran.duration().as_secs_f64();
            left[stream] -= 1;
        }
    }
    assert!((used[0] / used[1] / 3.0 - 1.0).abs() < 0.05, "{used:?}, {left:?}");
}

#[test]
fn priority_suspends_lower_work_once_for_a_burst() {
    let (rig, _) = under_named("priority:suspend=1,linger=5ms");
    let (batch, urgent) = (rig.device.stream(), stream_of(&rig, Priority::High));
    let out = rig.device.alloc_pinned::<u32>(1).unwrap();
    let gate = rig.gate(&batch);
    for value in 1..=3 {
        rig.store(&urgent, out.address(), value);
        urgent.synchronize().unwrap();
        rig.runtime.flush_scheduling();
    }
    gate.open();
    batch.synchronize().unwrap();
    let updates = rig.host.take_trace().into_iter().filter_map(|record| match record {
        Record::UpdateQueue { active, .. } => Some(active),
        _ => None,
    });
    assert_eq!(updates.collect::<Vec<_>>(), [false, true]);
}

#[test]
fn partition_gives_streams_their_units_and_the_others_the_rest() {
    for (policy, expected) in [
        ("partition", [[0xff00_0000, !0, !0], [0x00ff_ffff, 0, 0]]),
        ("partition:units.1=32-39", [[0, 0xff, 0], [!0, !0xff, !0]]),
    ] {
        let (rig, _) = under_named(policy);
        let (batch, urgent) = (rig.device.stream(), stream_of(&rig, Priority::High));
        store_on(&rig, &[&batch, &urgent, &batch, &urgent]);
        let masks = rig.host.take_trace().into_iter().filter_map(|record| match record {
            Record::CuMask { mask, .. } => Some(mask),
            _ => None,
        });
        assert_eq!(masks.collect::<Vec<_>>(), expected);
    }
}
