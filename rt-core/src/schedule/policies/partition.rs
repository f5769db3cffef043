//! `partition`: streams run side by side on compute units of their own, and nothing is held.
//!
//! `units.STREAM=FIRST-LAST` gives streams a range, and the others share what is left, or all if
//! nothing is. With no such key, streams of high priority have the first quarter.

use crate::{
    Priority, Result, cu_mask,
    schedule::{Gpu, Keys, PerStream, Policy, StreamInfo},
};
use alloc::vec::Vec;
use allocator::NumberMap;

/// The first and the last unit.
type Range = (u32, u32);

pub struct Partition {
    ranges: PerStream<Range>,
    /// The mask of each range, and of the rest.
    masks: NumberMap<Option<Range>, Vec<u32>>,
}

impl Partition {
    pub fn new(keys: &mut Keys) -> Result<Self> {
        let ranges = keys.per_stream("units", "a range such as 0-15", |text| {
            let (first, last) = text.split_once('-').unwrap_or((text, text));
            Some((first.parse().ok()?, last.parse().ok()?)).filter(|(first, last)| first <= last)
        })?;
        Ok(Self { ranges, masks: NumberMap::default() })
    }

    fn mask_of(&mut self, stream: &StreamInfo, units: u32) -> &[u32] {
        let has = |(first, last): Range, unit| (first..=last).contains(&unit);
        // An even number, so that no pair is split.
        let quarter =
            self.ranges.values().next().is_none().then(|| (0, (units / 8).max(1) * 2 - 1));
        let reserved = quarter.filter(|_| stream.priority == Priority::High);
        let range = self.ranges.of(stream).copied().or(reserved);
        self.masks.entry(range).or_insert_with(|| {
            let is_left =
                |unit| !self.ranges.values().chain(&quarter).any(|&range| has(range, unit));
            match range {
                Some(range) => cu_mask::words(units, |unit| has(range, unit)),
                None if (0..units).any(is_left) => cu_mask::words(units, is_left),
                None => cu_mask::words(units, |_| true),
            }
        })
    }
}

impl Policy for Partition {
    fn decide(&mut self, gpu: &mut dyn Gpu) {
        for work in gpu.ready() {
            let mask = self.mask_of(&work.stream, gpu.compute_units());
            gpu.set_cu_mask(work.queue, mask);
            gpu.release(work.id);
        }
    }
}
