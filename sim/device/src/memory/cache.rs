//! Harsh mode's data caches, which stay stale for as long as the memory model allows.
//!
//! L2 is write-back: it keeps what it has read until a system-scope acquire, and holds stores
//! until a system-scope release. The vector and scalar caches in front of it are write-through.
//! There is one of each for the whole GPU, but a dispatch's store leaves the line's old contents
//! in them, as some other compute unit might have it: other dispatches see the new data only after
//! a release and an acquire.

use super::{PAGE, Place};
use crate::Client;
use amdgpu_pm4::cache::CacheActions;
use kfd::Errno;
use sim_isa::{Access, Path, Scope};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// The smallest line of any generation. Longer lines would be stale more often.
pub(super) const LINE: usize = 64;
const LINES: usize = PAGE as usize / LINE;
/// Past this many pages the caches are emptied, as real ones would long since have been.
const CAPACITY: usize = 16 << 10;

#[derive(Clone, Copy)]
struct Line {
    bytes: [u8; LINE],
    /// In L2, a bit for each dirty byte. In front of it, the dispatch that has stored to the line
    /// and so looks past it, or 0.
    tag: u64,
}

type Page = [Option<Line>; LINES];

#[derive(Default)]
struct Cache {
    pages: BTreeMap<Place, Box<Page>>,
}

fn line_in_page(place: Place) -> usize {
    (place.address() % PAGE) as usize / LINE
}

fn byte_in_line(place: Place) -> usize {
    place.address() as usize % LINE
}

fn byte_mask(bytes: &Range<usize>) -> u64 {
    u64::MAX >> (LINE - bytes.len()) << bytes.start
}

impl Cache {
    fn slot(&mut self, place: Place) -> &mut Option<Line> {
        let page = self.pages.entry(place.align_down(PAGE));
        &mut page.or_insert_with(|| Box::new([None; LINES]))[line_in_page(place)]
    }

    fn get(&mut self, place: Place) -> Option<&mut Line> {
        self.pages.get_mut(&place.align_down(PAGE))?[line_in_page(place)].as_mut()
    }

    fn take(&mut self, place: Place) -> Option<Line> {
        self.pages.get_mut(&place.align_down(PAGE))?[line_in_page(place)].take()
    }

    fn retain(&mut self, keep: impl Fn(&Line) -> bool) {
        self.pages.retain(|_, lines| {
            lines.iter_mut().for_each(|slot| _ = slot.take_if(|line| !keep(line)));
            lines.iter().any(Option::is_some)
        });
    }
}

/// A shader's access, which lies within one line.
#[derive(Clone, Copy)]
pub(super) struct Request<'a> {
    pub client: &'a dyn Client,
    pub place: Place,
    /// Whether the page's memory type lets L2 keep it.
    pub cached: bool,
    pub access: Access,
    pub dispatch: u64,
}

impl Request<'_> {
    pub fn stays_in_l2(&self) -> bool {
        self.cached && self.access.scope != Scope::System
    }

    fn span(&self, len: usize) -> Range<usize> {
        byte_in_line(self.place)..byte_in_line(self.place) + len
    }

    fn line_in_memory(&self) -> Result<Line, Errno> {
        let mut line = Line { bytes: [0; LINE], tag: 0 };
        self.place.align_down(LINE as u64).read(self.client, &mut line.bytes).map(|()| line)
    }
}

#[derive(Default)]
pub(crate) struct Caches {
    l2: Cache,
    vector: Cache,
    scalar: Cache,
    /// Dispatches that have ended without a release.
    unreleased: BTreeSet<u64>,
}

impl Caches {
    /// The line as L2 serves it.
    fn through_l2(&mut self, request: Request) -> Result<Line, Errno> {
        if !request.cached {
            return request.line_in_memory();
        }
        let line = match self.l2.slot(request.place) {
            Some(line) => line,
            empty => empty.insert(request.line_in_memory()?),
        };
        Ok(Line { tag: 0, ..*line })
    }

    /// Loads, and says whether what it gave is older than L2's or memory's contents.
    pub(super) fn read(&mut self, request: Request, bytes: &mut [u8]) -> Result<bool, Errno> {
        let span = request.span(bytes.len());
        if request.access.scope != Scope::Workgroup {
            self.make_coherent(request);
            if !request.stays_in_l2() {
                return request.place.read(request.client, bytes).map(|()| false);
            }
        }
        let mut line = self.through_l2(request)?;
        if request.access.scope == Scope::Workgroup {
            let near = match request.access.path {
                Path::Vector => &mut self.vector,
                Path::Scalar => &mut self.scalar,
            };
            let kept = near.slot(request.place).get_or_insert(line);
            if kept.tag != request.dispatch {
                line = *kept;
            }
        }
        bytes.copy_from_slice(&line.bytes[span.clone()]);
        let mut newest = request.line_in_memory()?;
        self.overlay(request.place, &mut newest.bytes[span.clone()]);
        Ok(newest.bytes[span] != *bytes)
    }

    pub(super) fn write(&mut self, request: Request, bytes: &[u8]) -> Result<(), Errno> {
        let old = self.through_l2(request)?;
        for near in [&mut self.vector, &mut self.scalar] {
            let slot = near.slot(request.place);
            match slot.get_or_insert(old) {
                line if [0, request.dispatch].contains(&line.tag) => line.tag = request.dispatch,
                // Two dispatches share the line, and each must see its own stores.
                _ => *slot = None,
            }
        }
        match self.l2.get(request.place) {
            Some(line) if request.stays_in_l2() => {
                line.tag |= byte_mask(&request.span(bytes.len()));
                line.bytes[request.span(bytes.len())].copy_from_slice(bytes);
                Ok(())
            }
            _ => {
                self.evict_line(request.client, request.place);
                request.place.write(request.client, bytes)
            }
        }
    }

    /// Prepares an atomic or a coherent load, after which nobody may see an older value.
    pub(super) fn make_coherent(&mut self, request: Request) {
        self.vector.take(request.place);
        self.scalar.take(request.place);
        if request.access.scope == Scope::System {
            self.evict_line(request.client, request.place);
        }
    }

    /// Lays L2's dirty bytes over what was read from memory, within one line.
    pub(super) fn overlay(&mut self, place: Place, bytes: &mut [u8]) {
        let Some(line) = self.l2.get(place).filter(|line| line.tag != 0) else { return };
        for (byte, at) in bytes.iter_mut().zip(byte_in_line(place)..) {
            if line.tag >> at & 1 != 0 {
                *byte = line.bytes[at];
            }
        }
    }

    /// Drops a line from L2 unless it is dirty.
    pub(super) fn probe(&mut self, place: Place) {
        if self.l2.get(place).is_some_and(|line| line.tag == 0) {
            self.l2.take(place);
        }
    }

    pub(super) fn evict_line(&mut self, client: &dyn Client, place: Place) {
        if let Some(mut line) = self.l2.take(place) {
            write_back(client, place.align_down(LINE as u64), &mut line);
        }
    }

    /// Writes back and forgets pages that are leaving the address space.
    pub fn evict(&mut self, client: &dyn Client, range: Range<Place>) {
        for (page, mut lines) in self.l2.pages.extract_if(range.clone(), |_, _| true) {
            write_back_page(client, page, &mut lines);
        }
        for near in [&mut self.vector, &mut self.scalar] {
            near.pages.extract_if(range.clone(), |_, _| true).for_each(drop);
        }
    }

    pub fn end_dispatch(&mut self, dispatch: u64) {
        self.unreleased.insert(dispatch);
    }

    /// Makes the stores of finished dispatches ready for others to acquire.
    pub fn release(&mut self) {
        self.unreleased.clear();
    }

    pub fn apply(&mut self, client: &dyn Client, actions: CacheActions) {
        if actions.contains(CacheActions::WRITE_BACK_L2) {
            self.release();
            for (&page, lines) in &mut self.l2.pages {
                write_back_page(client, page, lines);
            }
        }
        if actions.contains(CacheActions::INVALIDATE_L2) {
            self.refresh_l2(client);
        }
        for (near, action) in [
            (&mut self.vector, CacheActions::INVALIDATE_VECTOR),
            (&mut self.scalar, CacheActions::INVALIDATE_SCALAR),
        ] {
            if actions.contains(action) && self.unreleased.is_empty() {
                near.pages.clear();
            } else if actions.contains(action) {
                near.retain(|line| self.unreleased.contains(&line.tag));
            }
        }
    }

    /// Drops clean data. Dirty bytes survive an invalidation.
    fn refresh_l2(&mut self, client: &dyn Client) {
        self.l2.retain(|line| line.tag != 0);
        for (&page, lines) in &mut self.l2.pages {
            let mut fresh = [0; PAGE as usize];
            _ = page.read(client, &mut fresh);
            for (line, fresh) in lines.iter_mut().zip(fresh.chunks(LINE)) {
                let Some(line) = line.as_mut().filter(|line| line.tag != u64::MAX) else {
                    continue;
                };
                for at in (0..LINE).filter(|at| line.tag >> at & 1 == 0) {
                    line.bytes[at] = fresh[at];
                }
            }
        }
    }

    pub fn make_room(&mut self, client: &dyn Client) {
        if [&self.l2, &self.vector, &self.scalar].iter().any(|cache| cache.pages.len() > CAPACITY) {
            self.apply(client, CacheActions::WRITE_BACK_L2);
            *self = Self::default();
        }
    }
}

fn write_back_page(client: &dyn Client, page: Place, lines: &mut Page) {
    for (index, line) in lines.iter_mut().enumerate() {
        if let Some(line) = line {
            write_back(client, page.plus((index * LINE) as u64), line);
        }
    }
}

fn write_back(client: &dyn Client, place: Place, line: &mut Line) {
    while line.tag != 0 {
        let start = line.tag.trailing_zeros() as usize;
        let run = start..start + (line.tag >> start).trailing_ones() as usize;
        line.tag &= !byte_mask(&run);
        // If the client has unmapped a userptr page meanwhile, nobody is left to miss the data.
        _ = place.plus(start as u64).write(client, &line.bytes[run]);
    }
}
