//! What a host tells the runtime when it starts.

use crate::{Error, Result, Runtime, graph::Backend};
use alloc::{boxed::Box, format, string::String};

/// Work that the runtime cannot do inside its callers' calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Chore {
    /// Answering the GPU: scratch stalls, `printf` and device `malloc`.
    Service,
    /// Running the functions of [`Stream::call`](crate::Stream::call).
    Callbacks,
    /// Dropping what a [graph](crate::graph::Executable) let go of while a replay was in flight.
    Release,
}

/// Where a kernel's text is going.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Output {
    Stdout,
    Stderr,
}

/// Writes the whole text of one `printf`.
pub type Print = dyn Fn(Output, &[u8]) + Send + Sync;

/// Starts a thread that calls [`Runtime::work`], and says whether it could.
pub type Spawn = dyn Fn(Runtime, Chore) -> bool + Send + Sync;

/// How a [`Runtime`] is set up. The default has no variables, no threads and no output.
pub struct Options<'a> {
    /// Looks up an environment variable, such as `HIP_VISIBLE_DEVICES`.
    pub variables: &'a dyn Fn(&str) -> Option<String>,
    /// Called once for each chore, before the first work that needs it is published. Without it,
    /// chores are done inside waits and [`Runtime::poll`].
    pub spawn: Option<Box<Spawn>>,
    /// Takes what kernels print. Without it, their `printf` fails and returns -1.
    pub print: Option<Box<Print>>,
}

impl Default for Options<'_> {
    fn default() -> Self {
        Self { variables: &|_| None, spawn: None, print: None }
    }
}

/// A variable's value without the spaces and quotes around it.
///
/// Compose files and `--env-file` pass on the quotes and line ends that a shell would remove.
pub fn unquoted(value: &str) -> &str {
    value.trim_matches(|c: char| c.is_whitespace() || c == '"' || c == '\'')
}

impl Options<'_> {
    /// Parses a variable. An empty one counts as unset.
    pub(crate) fn variable<T>(
        &self,
        name: &str,
        expected: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>> {
        let Some(value) = (self.variables)(name) else { return Ok(None) };
        match unquoted(&value) {
            "" => Ok(None),
            value => match parse(value) {
                None => Err(Error::Setting(
                    format!("{name} is {value:?}, but must be {expected}").into(),
                )),
                parsed => Ok(parsed),
            },
        }
    }
}

/// The variables that matter after start-up.
pub(crate) struct Settings {
    /// The most hardware queues that streams of one priority spread over.
    pub max_queues: usize,
    /// Whether each launch waits for its kernel.
    pub launch_blocking: bool,
    pub graph_backend: Backend,
}

impl Settings {
    const DEFAULT_MAX_QUEUES: usize = 16;

    pub fn read(options: &Options) -> Result<Self> {
        let max_queues = options.variable("GPU_MAX_HW_QUEUES", "a number above 0", |value| {
            value.parse().ok().filter(|&count| count > 0)
        })?;
        let launch_blocking = options.variable("HIP_LAUNCH_BLOCKING", "0 or 1", |value| {
            let number = value.parse::<u32>().map(|number| number != 0);
            number.or_else(|_| value.to_ascii_lowercase().parse()).ok()
        })?;
        let graph_backend =
            options.variable("BELLPULL_GRAPH", "aql or pm4", |value| {
                match &*value.to_ascii_lowercase() {
                    "aql" => Some(Backend::Aql),
                    "pm4" => Some(Backend::Pm4),
                    _ => None,
                }
            })?;
        Ok(Self {
            graph_backend: graph_backend.unwrap_or_default(),
            max_queues: max_queues.unwrap_or(Self::DEFAULT_MAX_QUEUES),
            launch_blocking: launch_blocking.unwrap_or(false),
        })
    }
}
