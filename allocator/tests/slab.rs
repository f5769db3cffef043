//! The slab allocator against a map of what is live.

use allocator::{Error, Freed, MAX_SMALL_BYTES, SLAB_BYTES, SlabAllocator};
use std::collections::BTreeMap;

fn base_of(address: u64) -> u64 {
    address - address % SLAB_BYTES
}

#[test]
fn random_sequences_agree_with_the_model() {
    for seed in 0..8 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut real = SlabAllocator::new();
        let (mut live, mut slabs) = (BTreeMap::<u64, u64>::new(), BTreeMap::new());
        for step in 0..12_000 {
            let at = format!("seed {seed}, step {step}");
            let probe = rng.u64(..12 * SLAB_BYTES);
            let growing = step / 2000 % 2 == 0;
            if rng.u32(..10) < if growing { 7 } else { 2 } {
                let largest = MAX_SMALL_BYTES >> (3 * rng.u32(..3));
                let bytes = rng.u64(1..=largest);
                let start = real.allocate(bytes).unwrap_or_else(|error| {
                    assert_eq!(error, Error::Exhausted, "{at}");
                    let base = (0..).map(|nth| nth * SLAB_BYTES).find(|b| !slabs.contains_key(b));
                    slabs.extend(base.map(|base| (base, real.add_slab(base).unwrap())));
                    real.allocate(bytes).unwrap()
                });
                assert_eq!(start % if bytes > 2048 { 4096 } else { 256 }, 0, "{at}");
                assert!(slabs.contains_key(&base_of(start)), "{at}");
                assert_eq!(base_of(start), base_of(start + bytes - 1), "{at}");
                let below = live.range(..start + bytes).next_back();
                assert!(below.is_none_or(|(other, size)| other + size <= start), "{at}");
                live.insert(start, bytes);
            } else if let Some((&start, &bytes)) = live.range(probe..).chain(&live).next() {
                live.remove(&start);
                let slab = base_of(start)..base_of(start) + SLAB_BYTES;
                let idle = live.range(slab.clone()).next().is_none().then_some(slab.clone());
                let index = slabs[&slab.start];
                assert_eq!(
                    real.free(index, start + 1),
                    Err(Error::NotAllocated(start + 1)),
                    "{at}"
                );
                assert_eq!(
                    real.free(index, start),
                    Ok(Freed { bytes, idle: idle.clone() }),
                    "{at}"
                );
                assert_eq!(real.free(index, start), Err(Error::NotAllocated(start)), "{at}");

                if idle.is_none() {
                    assert_eq!(real.remove_slab(slab.start), Err(Error::NotIdle(slab.start)));
                } else if rng.bool() {
                    assert_eq!(real.remove_slab(slab.start), Ok(()), "{at}");
                    slabs.remove(&slab.start);
                }
            }
            let below = live.range(..=probe).next_back().map(|(&start, size)| start..start + size);
            let holder = below.filter(|range| range.contains(&probe));
            let found = slabs.get(&base_of(probe)).and_then(|&index| real.find(index, probe));
            assert_eq!(found, holder, "{at}");
        }
    }
}

#[test]
fn a_slab_that_served_one_size_serves_all_of_another() {
    let mut slabs = SlabAllocator::new();
    let slab = slabs.add_slab(0).unwrap();
    for bytes in [256, MAX_SMALL_BYTES, 512, 4096, 1024, 8192, 2048, 16384] {
        let all: Vec<u64> = std::iter::from_fn(|| slabs.allocate(bytes).ok()).collect();
        assert_eq!(all.len() as u64, SLAB_BYTES / bytes);
        let idle = all.iter().filter(|&&start| slabs.free(slab, start).unwrap().idle.is_some());
        assert_eq!(idle.count(), 1);
    }
}

#[test]
fn bad_requests_are_errors() {
    let mut slabs = SlabAllocator::new();
    let slab = slabs.add_slab(SLAB_BYTES).unwrap();
    for base in [SLAB_BYTES, 4096, base_of(u64::MAX)] {
        assert_eq!(slabs.add_slab(base), Err(Error::BadRegion(base)));
    }
    for bytes in [0, MAX_SMALL_BYTES + 1, (1 << 32) + 1] {
        assert_eq!(slabs.allocate(bytes), Err(Error::BadSize(bytes)));
    }
    for address in [0, SLAB_BYTES, u64::MAX] {
        assert_eq!(slabs.free(slab, address), Err(Error::NotAllocated(address)));
    }
    assert_eq!(slabs.remove_slab(0), Err(Error::NotIdle(0)));
}
