//! `VmHeap` and `VmHeapArray` against a model that searches every gap.

use allocator::{Backing, Error, VM_HEAP_ALIGNMENT as UNIT, VmHeap, VmHeapArray};
use std::{cell::RefCell, collections::BTreeMap, ops::Range, rc::Rc};

const CHUNK: u64 = 4 * UNIT;
const MEMORY: u64 = 32 * CHUNK;

/// The end of each range that is held, by its start.
type Ledger = Rc<RefCell<BTreeMap<u64, u64>>>;

struct Held(Ledger, u64);

impl Held {
    fn new(ledger: &Ledger, range: Range<u64>) -> Self {
        assert_eq!(ledger.borrow_mut().insert(range.start, range.end), None);
        Self(ledger.clone(), range.start)
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.0.borrow_mut().remove(&self.1);
    }
}

/// Addresses, which must outlive the chunks in them.
struct Addresses(Held, Ledger);

impl Drop for Addresses {
    fn drop(&mut self) {
        let (start, end) = (self.0.1, self.0.0.borrow()[&self.0.1]);
        assert!(std::thread::panicking() || self.1.borrow().range(start..end).next().is_none());
    }
}

#[derive(Default)]
struct Driver {
    reserved: Ledger,
    mapped: Ledger,
    /// How many more calls succeed.
    calls_left: u32,
}

/// Each size of heap has its own place, so that the model knows the addresses.
fn start_of(capacity: u64) -> u64 {
    capacity << 16
}

impl Driver {
    fn call(&mut self) -> Result<(), ()> {
        self.calls_left = self.calls_left.checked_sub(1).ok_or(())?;
        Ok(())
    }
}

impl Backing for Driver {
    type Addresses = Addresses;
    type Chunk = Held;
    type Error = ();

    fn reserve(&mut self, bytes: u64) -> Result<(u64, Addresses), ()> {
        self.call()?;
        let start = start_of(bytes);
        Ok((start, Addresses(Held::new(&self.reserved, start..start + bytes), self.mapped.clone())))
    }

    fn map(&mut self, addresses: &Addresses, offsets: Range<u64>) -> Result<Held, ()> {
        self.call()?;
        let start = addresses.0.1;
        Ok(Held::new(&self.mapped, start + offsets.start..start + offsets.end))
    }
}

struct Model {
    capacities: [u64; 4],
    /// The size of each allocation.
    live: BTreeMap<u64, u64>,
    chunks: Vec<u64>,
}

impl Model {
    fn is_used(&self, range: Range<u64>) -> bool {
        self.live.iter().any(|(start, bytes)| *start < range.end && range.start < start + bytes)
    }

    fn heap(capacity: u64) -> Range<u64> {
        start_of(capacity)..start_of(capacity) + capacity
    }

    fn is_reserved(&self, capacity: u64) -> bool {
        self.chunks.iter().any(|chunk| Self::heap(capacity).contains(chunk))
    }

    fn best_fit(&self, capacity: u64, bytes: u64) -> Option<u64> {
        let units: Vec<_> = Self::heap(capacity).step_by(UNIT as usize).collect();
        let gaps = units.split(|&unit| self.is_used(unit..unit + UNIT));
        let fits = gaps.filter(|gap| gap.len() as u64 * UNIT >= bytes);
        fits.map(|gap| (gap.len(), gap[0])).min().map(|(_, start)| start)
    }

    fn allocate(&mut self, bytes: u64, calls_left: u32) -> Result<Option<u64>, ()> {
        let bytes = bytes.max(1).next_multiple_of(UNIT);
        let place = |capacity| Some((capacity, self.best_fit(capacity, bytes)?));
        let Some((capacity, start)) = self.capacities.into_iter().find_map(place) else {
            return Ok(None);
        };
        let touched = (start / CHUNK * CHUNK..start + bytes).step_by(CHUNK as usize);
        let new: Vec<_> = touched.filter(|chunk| !self.chunks.contains(chunk)).collect();
        if new.len() as u32 + u32::from(!self.is_reserved(capacity)) > calls_left {
            return Err(());
        }
        self.chunks.extend(new);
        self.chunks.sort_unstable();
        self.live.insert(start, bytes);
        Ok(Some(start))
    }

    fn idle_bytes(&self) -> u64 {
        self.chunks.len() as u64 * CHUNK - self.live.values().sum::<u64>()
    }

    fn trim(&mut self, keep: u64) {
        while self.idle_bytes() > keep
            && let Some(top) = self.chunks.iter().rposition(|&it| !self.is_used(it..it + CHUNK))
        {
            self.chunks.remove(top);
        }
    }
}

#[test]
fn random_sequences_agree_with_the_model() {
    let mut outcomes = [0; 3];
    for seed in 0..30 {
        let (mut rng, mut driver) = (fastrand::Rng::with_seed(seed), Driver::default());
        let mut real = VmHeapArray::new(MEMORY, CHUNK);
        let capacities = [MEMORY / 8, MEMORY / 4, MEMORY / 8 * 5, MEMORY];
        let mut model = Model { capacities, live: BTreeMap::new(), chunks: Vec::new() };
        for step in 0..300 {
            let at = format!("seed {seed}, step {step}");
            match rng.u32(..10) {
                0 => {
                    let keep = rng.u64(..MEMORY) >> rng.u32(..16);
                    real.trim(keep);
                    model.trim(keep);
                }
                1..=5 => {
                    let bytes = rng.u64(..MEMORY + CHUNK) >> rng.u32(..9);
                    driver.calls_left = if rng.u32(..4) == 0 { rng.u32(..4) } else { u32::MAX };
                    let expected = model.allocate(bytes, driver.calls_left);
                    assert_eq!(real.allocate(&mut driver, bytes), expected, "{at}");
                    outcomes[expected.map_or(0, |placed| 1 + usize::from(placed.is_some()))] += 1;
                }
                kind => {
                    let start = rng.choice(model.live.keys()).copied().unwrap_or_default();
                    let address = if kind == 6 { start + UNIT } else { start };
                    let expected = model.live.remove(&address).ok_or(Error::NotAllocated(address));
                    assert_eq!(real.free(address), expected, "{at}");
                }
            }
            let reserved = capacities.into_iter().filter(|&it| model.is_reserved(it)).map(start_of);
            assert!(reserved.eq(driver.reserved.borrow().keys().copied()), "{at}");
            assert!(model.chunks.iter().eq(driver.mapped.borrow().keys()), "{at}");
            let listed = real.heaps().iter().flat_map(VmHeap::chunks).map(|chunk| &chunk.1);
            assert!(listed.eq(&model.chunks), "{at}");
            let expected = (model.chunks.len() as u64 * CHUNK, model.idle_bytes());
            assert_eq!((real.mapped_bytes(), real.idle_bytes()), expected, "{at}");
        }
        drop(real);
        assert!(driver.reserved.borrow().is_empty() && driver.mapped.borrow().is_empty());
    }
    assert!(outcomes.iter().all(|&count| count > 100), "{outcomes:?}");
}

#[test]
fn sizes_that_overflow_reserve_nothing() {
    let mut driver = Driver::default();
    for capacity in [0, 1, u64::MAX] {
        let mut heap = VmHeap::new(capacity, CHUNK);
        assert_eq!(heap.allocate(&mut driver, u64::MAX), Ok(None));
        assert_eq!((heap.addresses(), heap.free(0)), (None, Err(Error::NotAllocated(0))));
    }
    assert_eq!(VmHeapArray::new(0, CHUNK).allocate(&mut driver, 1), Ok(None));
    assert_eq!(VmHeapArray::new(u64::MAX, CHUNK).allocate(&mut driver, u64::MAX), Ok(None));
}
