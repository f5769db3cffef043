//! Choosing a policy and setting it up.

use super::{
    Keys, PerStream, Policy, StreamInfo,
    keys::{self, refusal},
    policies::*,
};
use crate::{Error, Priority, Result};
use alloc::{boxed::Box, format, string::String};
use core::time::Duration;

/// Longer than most kernels, and short enough for a program whose kernels wait for each other.
const PATIENCE: Duration = Duration::from_millis(100);
const LIMIT: Duration = Duration::from_secs(5);

type Make = dyn Fn(&mut Keys) -> Result<Box<dyn Policy>> + Send + Sync;

/// A policy with its name and its keys, for [`Runtime::schedule`](crate::Runtime::schedule).
///
/// Every policy but `direct` has the keys `weight`, `deadline` and `priority`, which describe
/// [streams](StreamInfo); `patience`, after which a queue is [stalled](super::Gpu); and `limit`,
/// after which holding work that the program waits for, with nothing running, is an error.
pub struct Scheduler {
    name: String,
    keys: String,
    /// None for `direct`.
    make: Option<Box<Make>>,
    pub(super) rules: Rules,
}

/// The keys that every policy has.
pub(super) struct Rules {
    priorities: PerStream<Priority>,
    weights: PerStream<u32>,
    deadlines: PerStream<Duration>,
    pub patience: Duration,
    pub limit: Duration,
}

impl Rules {
    fn take(keys: &mut Keys) -> Result<Self> {
        Ok(Self {
            priorities: keys.per_stream("priority", "high, normal or low", keys::priority)?,
            weights: keys.per_stream("weight", keys::COUNT, keys::positive)?,
            deadlines: keys.per_stream("deadline", keys::DURATION, keys::duration)?,
            patience: keys.duration("patience")?.unwrap_or(PATIENCE),
            limit: keys.duration("limit")?.unwrap_or(LIMIT),
        })
    }

    pub fn apply(&self, stream: &mut StreamInfo) {
        stream.priority = self.priorities.of(stream).copied().unwrap_or(stream.priority);
        stream.weight = self.weights.of(stream).copied().unwrap_or(1);
        stream.deadline = self.deadlines.of(stream).copied();
    }
}

impl Scheduler {
    /// The policies that [`named`](Self::named) knows.
    pub const NAMES: [&str; 6] = ["direct", "priority", "fair", "edf", "partition", "random"];

    /// The environment variable through which the HIP library is given one.
    pub const VARIABLE: &str = "BELLPULL_SCHEDULER";

    /// One of the runtime's own policies, from text such as `fair:weight.1=3,weight.2=1`.
    pub fn named(text: &str) -> Result<Self> {
        let (name, keys) = text.split_once(':').unwrap_or((text, ""));
        match name {
            "direct" if keys.is_empty() => {
                let rules = Rules::take(&mut Keys::new("")?)?;
                Ok(Self { name: name.into(), keys: String::new(), make: None, rules })
            }
            "direct" => Err(blame(name, refusal("it holds nothing, and has no keys".into()))),
            "priority" => Self::new(name, keys, StrictPriority::new),
            "fair" => Self::new(name, keys, FairShare::new),
            "edf" => Self::new(name, keys, EarliestDeadline::new),
            "partition" => Self::new(name, keys, Partition::new),
            "random" => Self::new(name, keys, Random::new),
            _ => Err(refusal(format!(
                "there is no scheduling policy {name:?}: the policies are {}, and the path of a \
                 plug-in has a / or ends in .so",
                Self::NAMES.join(", ")
            ))),
        }
    }

    /// A policy of the caller's own. `make` is called now, to check the keys, and again for each
    /// GPU that is used.
    pub fn new<P: Policy + 'static>(
        name: &str,
        keys: &str,
        make: impl Fn(&mut Keys) -> Result<P> + Send + Sync + 'static,
    ) -> Result<Self> {
        let rules = Keys::new(keys).and_then(|mut keys| Rules::take(&mut keys));
        let scheduler = Self {
            name: name.into(),
            keys: keys.into(),
            make: Some(Box::new(move |keys| Ok(Box::new(make(keys)?)))),
            rules: rules.map_err(|error| blame(name, error))?,
        };
        scheduler.instance()?;
        Ok(scheduler)
    }

    /// What errors call it.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub(super) fn is_direct(&self) -> bool {
        self.make.is_none()
    }

    pub(super) fn instance(&self) -> Result<Option<Box<dyn Policy>>> {
        let instance = |make: &Make| {
            let mut keys = Keys::new(&self.keys)?;
            Rules::take(&mut keys)?;
            let policy = make(&mut keys)?;
            keys.finish().map(|()| policy)
        };
        self.make.as_deref().map(instance).transpose().map_err(|error| blame(&self.name, error))
    }
}

fn blame(name: &str, error: Error) -> Error {
    refusal(format!("the scheduling policy {name:?} cannot start: {error}"))
}
