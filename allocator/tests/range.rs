//! The range allocator against a model that searches every gap.

use allocator::{Error, Freed, RangeAllocator};
use std::ops::Range;

#[derive(Default)]
struct Model {
    regions: Vec<Range<u64>>,
    live: Vec<Range<u64>>,
}

impl Model {
    fn gaps(&self) -> Vec<Range<u64>> {
        let mut gaps = Vec::new();
        for region in &self.regions {
            let mut start = region.start;
            for used in self.live.iter().filter(|used| region.contains(&used.start)) {
                gaps.push(start..used.start);
                start = used.end;
            }
            gaps.push(start..region.end);
        }
        gaps
    }

    fn idle(&self) -> Vec<Range<u64>> {
        self.gaps().into_iter().filter(|gap| self.regions.contains(gap)).collect()
    }

    fn add_region(&mut self, new: Range<u64>) -> Result<(), Error> {
        if new.is_empty() || self.regions.iter().any(|r| r.start < new.end && new.start < r.end) {
            return Err(Error::BadRegion(new.start));
        }
        self.regions.push(new);
        self.regions.sort_by_key(|region| region.start);
        Ok(())
    }

    fn remove_region(&mut self, start: u64) -> Result<Range<u64>, Error> {
        let idle = self.idle().into_iter().find(|region| region.start == start);
        let idle = idle.ok_or(Error::NotIdle(start))?;
        self.regions.retain(|region| *region != idle);
        Ok(idle)
    }

    fn allocate(&mut self, bytes: u64, alignment: u64) -> Result<u64, Error> {
        let fits = self.gaps().into_iter().filter_map(|gap| {
            let start = gap.start.checked_next_multiple_of(alignment)?;
            gap.end.checked_sub(start).filter(|&room| room >= bytes).map(|room| (room, start))
        });
        let (_, start) = fits.min().ok_or(Error::Exhausted)?;
        self.live.push(start..start + bytes);
        self.live.sort_by_key(|used| used.start);
        Ok(start)
    }

    fn free(&mut self, start: u64) -> Result<Freed, Error> {
        let found = self.live.iter().position(|used| used.start == start);
        let used = self.live.remove(found.ok_or(Error::NotAllocated(start))?);
        let idle = self.idle().into_iter().find(|region| region.contains(&start));
        Ok(Freed { bytes: used.end - used.start, idle })
    }
}

#[test]
fn random_sequences_agree_with_the_model() {
    for seed in 0..60 {
        let mut rng = fastrand::Rng::with_seed(seed);
        // Half of the runs are at the top of the address space, where rounding up overflows.
        let floor = if seed % 2 == 0 { 0 } else { u64::MAX - 4095 };
        let (mut real, mut model) = (RangeAllocator::new(), Model::default());
        for step in 0..500 {
            let address = floor + rng.u64(..4096);
            let at = format!("seed {seed}, step {step}");
            match rng.u32(..10) {
                0 => {
                    let start = address & !63;
                    let region = start..start.saturating_add(64 * rng.u64(..10));
                    assert_eq!(real.add_region(region.clone()), model.add_region(region), "{at}");
                }
                1 => {
                    let start = rng.choice(&model.regions).map_or(address, |region| region.start);
                    assert_eq!(real.remove_region(start), model.remove_region(start), "{at}");
                }
                2..=5 => {
                    let (bytes, align) = (rng.u64(1..130), 1 << rng.u32(..2 + step / 50));
                    assert_eq!(real.allocate(bytes, align), model.allocate(bytes, align), "{at}");
                }
                6 => assert_eq!(real.free(address), model.free(address), "{at}"),
                _ => {
                    let start = rng.choice(&model.live).map_or(address, |used| used.start);
                    assert_eq!(real.free(start), model.free(start), "{at}");
                }
            }
            let holder = model.live.iter().find(|used| used.contains(&address)).cloned();
            assert_eq!(real.find(address), holder, "{at}");
            let is_within = model.regions.iter().any(|region| region.contains(&address));
            assert_eq!(real.contains(address), is_within, "{at}");
        }
    }
}

#[test]
fn bad_requests_are_errors() {
    let mut ranges = RangeAllocator::new();
    ranges.add_region(1..u64::MAX).unwrap();
    assert_eq!(ranges.allocate(0, 1), Err(Error::BadSize(0)));
    assert_eq!(ranges.allocate(1, 0), Err(Error::BadAlignment(0)));
    assert_eq!(ranges.allocate(1, 24), Err(Error::BadAlignment(24)));
    assert_eq!(ranges.allocate(u64::MAX, 1), Err(Error::Exhausted));
    assert_eq!(ranges.allocate(1 << 63, 1 << 63), Err(Error::Exhausted));
    assert_eq!(ranges.allocate(u64::MAX - 1, 1), Ok(1));
    assert_eq!(ranges.find(u64::MAX), None);
    assert_eq!(ranges.free(2), Err(Error::NotAllocated(2)));
    assert!(ranges.free(1).is_ok());
    assert_eq!(ranges.free(1), Err(Error::NotAllocated(1)));
}

#[test]
fn the_one_aligned_block_is_found_among_many_of_its_size() {
    let mut ranges = RangeAllocator::new();
    for nth in 0..1000 {
        ranges.add_region(nth * 8192 + 1..nth * 8192 + 4097).unwrap();
    }
    ranges.add_region(1 << 30..(1 << 30) + 4096).unwrap();
    assert_eq!(ranges.allocate(4096, 4096), Ok(1 << 30));
    assert_eq!(ranges.allocate(4096, 4096), Err(Error::Exhausted));
}
