//! The captures in progress. One lock covers them all, and no call takes it while there are none.

use crate::{
    Result,
    api::graph::model::{Graph, Owned},
    handles::lock,
    thread,
    types::*,
};
use core::sync::atomic::{AtomicBool, Ordering::*};
use rt_core::Stream;
use std::{
    collections::{BTreeMap, HashSet},
    sync::{Arc, Mutex, MutexGuard},
};

static CAPTURES: Mutex<Captures> =
    Mutex::new(Captures { by_id: BTreeMap::new(), by_stream: BTreeMap::new(), last_id: 0 });
static ANY: AtomicBool = AtomicBool::new(false);

pub struct Captures {
    pub by_id: BTreeMap<u64, Capture>,
    by_stream: BTreeMap<u64, u64>,
    last_id: u64,
}

pub struct Capture {
    pub id: u64,
    pub mode: hipStreamCaptureMode,
    /// The thread that began it.
    pub thread: u64,
    /// The stream that began it.
    pub origin: u64,
    pub graph: Arc<Graph>,
    pub handle: hipGraph_t,
    /// The graph, unless it is the program's own.
    pub owned: Option<Owned>,
    /// By stream.
    pub members: BTreeMap<u64, Member>,
    /// Nodes that the program took out of a stream's dependencies, and so need not be joined.
    pub abandoned: HashSet<hipGraphNode_t>,
    is_invalid: bool,
}

pub struct Member {
    pub stream: Stream,
    pub tips: Tips,
    /// Work from outside that the stream was told to wait for. It does so when the capture ends.
    pub waits: Vec<rt_core::Event>,
}

/// The nodes that a stream's next one will follow.
#[derive(Default)]
pub struct Tips {
    list: Vec<hipGraphNode_t>,
    /// Those of the list that have been compared with others, which is none unless streams join.
    known: HashSet<hipGraphNode_t>,
}

impl Tips {
    pub fn list(&self) -> &[hipGraphNode_t] {
        &self.list
    }

    fn has(&self, node: &hipGraphNode_t) -> bool {
        self.known.contains(node) || self.list[self.known.len()..].contains(node)
    }

    pub fn become_only(&mut self, node: hipGraphNode_t) {
        self.list.clear();
        self.list.push(node);
        self.known = HashSet::new();
    }

    pub fn add(&mut self, nodes: &[hipGraphNode_t]) -> Result {
        self.list.try_reserve(nodes.len())?;
        self.known.try_reserve(self.list.len() - self.known.len() + nodes.len())?;
        self.known.extend(&self.list[self.known.len()..]);
        self.list.extend(nodes.iter().filter(|&&node| self.known.insert(node)));
        Ok(())
    }
}

/// The captures, unless there are none.
#[inline]
pub fn any() -> Option<MutexGuard<'static, Captures>> {
    ANY.load(Acquire).then(all)
}

pub fn all() -> MutexGuard<'static, Captures> {
    lock(&CAPTURES)
}

impl Captures {
    pub fn of(&mut self, stream: &Stream) -> Option<&mut Capture> {
        self.by_id.get_mut(self.by_stream.get(&stream.id())?)
    }

    /// The capture that a stream is in, if it can still take work.
    pub fn active(&mut self, stream: &Stream) -> Result<&mut Capture> {
        let none = || hipErrorIllegalState.because("the stream is not being captured");
        let capture = self.of(stream).ok_or_else(none)?;
        capture.is_invalid |= stream.capture_was_disturbed();
        if capture.is_invalid { Err(invalidated()) } else { Ok(capture) }
    }

    /// Begins a capture on a stream that is in none.
    pub fn begin(
        &mut self,
        stream: &Stream,
        mode: hipStreamCaptureMode,
        handle: hipGraph_t,
        owned: Option<Owned>,
    ) -> Result<&mut Member> {
        self.last_id += 1;
        let capture = Capture {
            id: self.last_id,
            mode,
            thread: thread::serial(),
            origin: stream.id(),
            graph: Graph::find(handle)?,
            handle,
            owned,
            members: BTreeMap::new(),
            abandoned: HashSet::new(),
            is_invalid: false,
        };
        self.by_id.insert(self.last_id, capture);
        ANY.store(true, Release);
        Ok(self.join(self.last_id, stream))
    }

    /// Brings a stream that is in no other capture into one that exists.
    pub fn join(&mut self, id: u64, stream: &Stream) -> &mut Member {
        self.by_stream.insert(stream.id(), id);
        let capture = self.by_id.get_mut(&id).expect("the capture exists");
        capture.members.entry(stream.id()).or_insert_with(|| {
            stream.set_capturing(true);
            Member { stream: stream.clone(), tips: Tips::default(), waits: Vec::new() }
        })
    }

    /// Lets its streams run work again. The caller drops it once it holds no lock.
    pub fn end(&mut self, id: u64) -> Option<Capture> {
        let mut capture = self.by_id.remove(&id)?;
        capture.is_valid();
        for (id, member) in &capture.members {
            self.by_stream.remove(id);
            member.stream.set_capturing(false);
        }
        ANY.store(!self.by_id.is_empty(), Release);
        Some(capture)
    }

    /// Invalidates those that match, and says whether any did.
    pub fn invalidate(&mut self, matches: impl Fn(&Capture) -> bool) -> bool {
        let matching = self.by_id.values_mut().filter(|capture| matches(capture));
        matching.map(Capture::invalidate).count() > 0
    }
}

pub fn invalidated() -> crate::Error {
    hipErrorStreamCaptureInvalidated.because("an earlier error has invalidated the capture")
}

impl Capture {
    pub fn invalidate(&mut self) {
        self.is_invalid = true;
    }

    /// The core refuses what cannot be recorded, and this is where that comes to light.
    pub fn is_valid(&mut self) -> bool {
        self.is_invalid |=
            self.members.values().any(|member| member.stream.capture_was_disturbed());
        !self.is_invalid
    }

    pub fn member(&mut self, stream: &Stream) -> &mut Member {
        self.members.get_mut(&stream.id()).expect("the stream is in the capture")
    }

    pub fn uses_device(&self, index: usize) -> bool {
        self.members.values().any(|member| member.stream.device().index() == index)
    }

    /// Whether something follows the last work of each stream that was forked.
    pub fn is_joined(&self) -> bool {
        let body = self.graph.lock();
        let ends = &self.members[&self.origin].tips;
        self.members.values().flat_map(|member| member.tips.list()).all(|tip| {
            let is_last = body.id_of(*tip).is_ok_and(|id| body.dependents(id).next().is_none());
            !is_last || ends.has(tip) || self.abandoned.contains(tip)
        })
    }
}
