//! The core's executable, as several threads share it.
//!
//! A launch may wait, for room in a ring or for a copy. It takes the executable away for that long,
//! so that changes need not wait too: they are put on a list, which the launch applies as it ends.

use crate::Result;
use rt_core::{
    Stream,
    graph::{Executable, Graph, Node, Operation},
};
use std::sync::Arc;

/// What affects later launches only.
pub enum Change {
    Update(Node, Operation),
    Enable(Node, bool),
    Keep(Arc<dyn Send + Sync>),
    ReleaseKept,
}

impl Change {
    fn apply(self, executable: &mut Executable) -> rt_core::Result<()> {
        match self {
            Self::Update(node, operation) => return executable.update(node, operation),
            Self::Enable(node, is_enabled) => return executable.set_enabled(node, is_enabled),
            Self::Keep(value) => executable.keep(value),
            Self::ReleaseKept => executable.release_kept(),
        }
        Ok(())
    }
}

pub struct Compiled {
    /// An empty one while it is away, so that a steady launch needs no test for that.
    executable: Box<Executable>,
    /// Some while it is away.
    deferred: Option<Vec<Change>>,
}

/// The right to launch, and where the executable is while it is away.
pub struct Launcher(Box<Executable>);

impl Compiled {
    pub fn new(graph: Graph) -> Result<(Self, Launcher)> {
        Ok((
            Self { executable: Box::new(graph.compile()?), deferred: None },
            Launcher(Box::new(Graph::new().compile()?)),
        ))
    }

    pub fn change(&mut self, change: Change) -> Result {
        let Some(deferred) = &mut self.deferred else {
            return Ok(change.apply(&mut self.executable)?);
        };
        deferred.try_reserve(1)?;
        deferred.push(change);
        Ok(())
    }

    /// See [`Executable::try_launch`].
    #[inline(always)]
    pub fn try_launch(&mut self, stream: &Stream) -> bool {
        self.executable.try_launch(stream)
    }
}

impl Launcher {
    /// Takes the executable away, unless a launch that panicked has it still.
    pub fn take(&mut self, compiled: &mut Compiled) {
        if compiled.deferred.is_none() {
            compiled.deferred = Some(Vec::new());
            core::mem::swap(&mut self.0, &mut compiled.executable);
        }
    }

    pub fn launch(&mut self, stream: &Stream) -> Result {
        Ok(self.0.launch(stream)?)
    }

    /// Gives the executable back, unless there are changes. Those it returns, to be
    /// [applied](Self::apply) with no lock held, since that may unload a module.
    pub fn give_back(&mut self, compiled: &mut Compiled) -> Option<Vec<Change>> {
        let changes = compiled.deferred.as_mut().map(core::mem::take).filter(|it| !it.is_empty());
        if changes.is_none() {
            compiled.deferred = None;
            core::mem::swap(&mut self.0, &mut compiled.executable);
        }
        changes
    }

    pub fn apply(&mut self, changes: Vec<Change>) -> Result {
        Ok(changes.into_iter().try_for_each(|change| change.apply(&mut self.0))?)
    }
}
