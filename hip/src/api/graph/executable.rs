//! Executable graphs: instantiation, launches and updates.

use super::{
    compiled::{Change, Compiled, Launcher},
    editing::{Site, remake, work_of},
    ledger::Needs,
    model::Graph,
    outline::{Difference, Entry, Outline},
    work::{Mismatch, Work},
};
use crate::{
    Out, Result,
    api::stream::resolve,
    boundary::TextOut,
    boundary::given,
    handles::{Kind, Table, lock},
    process::process,
    types::*,
};
use core::ffi::{c_char, c_int, c_uint};
use rt_core::{
    Stream,
    graph::{self, Node},
};
use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

static EXECUTABLES: Table<Executable> = Table::new(Kind::Executable);

struct Executable {
    flags: u64,
    /// The entry of each node of the graph that it was made from.
    places: HashMap<hipGraphNode_t, usize>,
    /// Only launches take it, and each must follow the one before in any case.
    launcher: Mutex<Launcher>,
    state: Mutex<State>,
}

struct State {
    compiled: Compiled,
    entries: Vec<Entry>,
    memory: Needs,
}

impl Executable {
    fn find(handle: hipGraphExec_t) -> Result<Arc<Self>> {
        process()?;
        EXECUTABLES.find(handle.0).ok_or_else(|| EXECUTABLES.refuse(hipErrorInvalidValue, handle.0))
    }

    fn place_of(&self, node: hipGraphNode_t) -> Result<usize> {
        Graph::of_node(node)?;
        let foreign = || hipErrorInvalidValue.because("the executable was not made with that node");
        self.places.get(&node).copied().ok_or_else(foreign)
    }

    /// The place of a node that can be disabled.
    fn switch_of(&self, node: hipGraphNode_t) -> Result<usize> {
        let kinds = [hipGraphNodeTypeKernel, hipGraphNodeTypeMemcpy, hipGraphNodeTypeMemset];
        let (place, kind) = (self.place_of(node)?, work_of(node)?.kind());
        require!(kinds.contains(&kind), "a {kind:?} cannot be enabled or disabled");
        Ok(place)
    }

    fn launch(&self, stream: &Stream) -> Result {
        let (mut launcher, mut state) = (lock(&self.launcher), lock(&self.state));
        let memory = state.memory.try_clone()?;
        launcher.take(&mut state.compiled);
        drop(state);

        let frees_first = self.flags & hipGraphInstantiateFlagAutoFreeOnLaunch != 0;
        let mut result = memory.around_launch(stream, frees_first, || launcher.launch(stream));
        loop {
            let Some(changes) = launcher.give_back(&mut lock(&self.state).compiled) else {
                return result;
            };
            result = result.and(launcher.apply(changes));
        }
    }
}

impl State {
    /// Takes the work of an outline that has been checked, and leaves it the old work. The caller
    /// drops that once it holds no lock, since doing so may unload a module.
    fn apply(&mut self, first: usize, outline: &mut Outline) -> Result {
        for (index, new) in (first..).zip(&mut outline.entries) {
            let old = &mut self.entries[index].work;
            if !Arc::ptr_eq(old, &new.work) {
                self.compiled
                    .change(Change::Update(Node::new(index), new.work.operation.clone()))?;
                core::mem::swap(old, &mut new.work);
            }
        }
        if !outline.objects.is_empty() {
            self.compiled.change(Change::Keep(Arc::new(core::mem::take(&mut outline.objects))))?;
        }
        Ok(())
    }
}

fn instantiate(out: Out<hipGraphExec_t>, graph: hipGraph_t, flags: u64) -> Result {
    let (graph, out) = (Graph::find(graph)?, out.required()?);
    let (Outline { entries, objects }, memory) = {
        let mut body = graph.lock();
        (Outline::of(&body)?, body.ledger.instantiate()?)
    };
    let (mut flat, mut after) = (graph::Graph::new(), Vec::new());
    for (index, entry) in entries.iter().enumerate() {
        after.clear();
        after.try_reserve(entry.follows.len())?;
        after.extend(entry.follows.iter().map(|distance| Node::new(index - distance)));
        flat.add(entry.work.operation.clone(), &after)?;
    }
    if !objects.is_empty() {
        flat.keep(Arc::new(objects));
    }
    let mut places = HashMap::new();
    places.try_reserve(entries.len())?;
    places.extend(entries.iter().enumerate().map(|(index, entry)| (entry.node, index)));
    let (compiled, launcher) = Compiled::new(flat)?;
    let (launcher, state) = (Mutex::new(launcher), Mutex::new(State { compiled, entries, memory }));
    out.write(hipGraphExec_t(EXECUTABLES.insert(Executable { flags, places, launcher, state })?));
    Ok(())
}

/// Priorities are only hints.
fn check_flags(flags: u64) -> Result {
    const KNOWN: u64 =
        hipGraphInstantiateFlagAutoFreeOnLaunch | hipGraphInstantiateFlagUseNodePriority;
    require!(flags & !KNOWN == 0, "{flags:#x} is not a set of flags for this call");
    Ok(())
}

/// Changes one node of an executable.
pub fn patch(
    handle: hipGraphExec_t,
    node: hipGraphNode_t,
    make: impl FnOnce(Site) -> Result<Work>,
) -> Result {
    let executable = Executable::find(handle)?;
    let first = executable.place_of(node)?;
    let (kind, span, current) = {
        let entry = &lock(&executable.state).entries[first];
        (entry.kind, entry.span, entry.work.clone())
    };
    let is_child = kind == hipGraphNodeTypeGraph;
    let old = if is_child { work_of(node)? } else { current };
    // A direction that makes no sense is one more that differs from the node's.
    let new = remake(&old, 0, make).map_err(|error| match error.code {
        hipErrorInvalidMemcpyDirection => error.with_code(hipErrorInvalidValue),
        _ => error,
    })?;
    let mut outline = Outline::of_work(new)?;
    let mut state = lock(&executable.state);
    if let Err(Difference(_, Mismatch(_, cause))) =
        outline.check_against(&state.entries, first..first + span)
    {
        return Err(if is_child { hipErrorUnknown } else { hipErrorInvalidValue }.because(cause));
    }
    state.apply(first, &mut outline)
}

export!(
    /// Compiles a graph. The log receives the cause of a failure.
    fn hipGraphInstantiate(
        executable: Out<hipGraphExec_t>,
        graph: hipGraph_t,
        _culprit: *mut hipGraphNode_t,
        log: *mut c_char,
        log_bytes: usize,
    ) -> Result {
        instantiate(executable, graph, 0).inspect_err(|error| {
            let len = log_bytes.try_into().unwrap_or(c_int::MAX);
            // SAFETY: the caller gave a buffer of that length, or none.
            _ = unsafe { TextOut::new(log, len) }.map(|log| log.write(&error.to_string()));
        })
    }

    /// Compiles a graph.
    fn hipGraphInstantiateWithFlags(
        executable: Out<hipGraphExec_t>,
        graph: hipGraph_t,
        flags: u64,
    ) -> Result {
        check_flags(flags)?;
        instantiate(executable, graph, flags)
    }

    /// Compiles a graph. Any executable's packets are uploaded as it is made, and HIP has no call
    /// with which a kernel could launch one.
    fn hipGraphInstantiateWithParams(
        executable: Out<hipGraphExec_t>,
        graph: hipGraph_t,
        parameters: Option<&mut hipGraphInstantiateParams>,
    ) -> Result {
        let parameters = given(parameters, "the parameters")?;
        (parameters.errNode_out, parameters.result_out) =
            (hipGraphNode_t(0), hipGraphInstantiateError);
        let flags = parameters.flags;
        // AMD's runtime takes each of the first two only alone.
        match flags {
            hipGraphInstantiateFlagUpload => drop(resolve(parameters.uploadStream)?),
            hipGraphInstantiateFlagDeviceLaunch => {}
            _ => check_flags(flags)?,
        }
        instantiate(executable, graph, flags)?;
        parameters.result_out = hipGraphInstantiateSuccess;
        Ok(())
    }

    /// The flags that an executable was made with.
    fn hipGraphExecGetFlags(executable: hipGraphExec_t, flags: Out<u64>) -> Result {
        flags.set(Executable::find(executable)?.flags)
    }

    /// Destroys an executable. Its launches go on.
    fn hipGraphExecDestroy(executable: hipGraphExec_t) -> Result {
        process()?;
        let removed = EXECUTABLES.remove(executable.0);
        removed.map(drop).map_err(|error| error.with_code(hipErrorInvalidValue))
    }

    /// Gives an executable's allocations their memory before its launch. The rest is ready already.
    fn hipGraphUpload(executable: hipGraphExec_t, stream: hipStream_t) -> Result {
        let executable = Executable::find(executable)?;
        resolve(stream)?;
        let memory = lock(&executable.state).memory.try_clone()?;
        memory.back()
    }

    /// Gives an executable the parameters of a graph with the same shape, or changes nothing.
    fn hipGraphExecUpdate(
        executable: hipGraphExec_t,
        graph: hipGraph_t,
        culprit: Out<hipGraphNode_t>,
        result: Out<hipGraphExecUpdateResult>,
    ) -> Result {
        let (executable, graph) = (Executable::find(executable)?, Graph::find(graph)?);
        let culprit = culprit.required()?.write(hipGraphNode_t(0));
        let result = result.required()?.write(hipGraphExecUpdateError);
        let failed = |error: crate::Error| error.with_code(hipErrorGraphExecUpdateFailure);

        let mut outline = Outline::of(&graph.lock()).map_err(failed)?;
        let mut state = lock(&executable.state);
        if let Err(Difference(index, Mismatch(code, cause))) =
            outline.check_against(&state.entries, 0..state.entries.len())
        {
            *culprit = index.map_or(*culprit, |index| outline.entries[index].node);
            *result = code;
            return Err(hipErrorGraphExecUpdateFailure.because(cause));
        }
        graph.lock().ledger.update(&mut state.memory).map_err(failed)?;
        state.compiled.change(Change::ReleaseKept)?;
        state.apply(0, &mut outline)?;
        *result = hipGraphExecUpdateSuccess;
        Ok(())
    }

    /// Makes a kernel, copy or fill of an executable do its work, or nothing.
    fn hipGraphNodeSetEnabled(
        executable: hipGraphExec_t,
        node: hipGraphNode_t,
        is_enabled: c_uint,
    ) -> Result {
        let executable = Executable::find(executable)?;
        let (place, mut state) = (executable.switch_of(node)?, lock(&executable.state));
        state.compiled.change(Change::Enable(Node::new(place), is_enabled != 0))?;
        state.entries[place].is_enabled = is_enabled != 0;
        Ok(())
    }

    /// Whether a kernel, copy or fill of an executable does its work.
    fn hipGraphNodeGetEnabled(
        executable: hipGraphExec_t,
        node: hipGraphNode_t,
        is_enabled: Out<c_uint>,
    ) -> Result {
        let executable = Executable::find(executable)?;
        let place = executable.switch_of(node)?;
        is_enabled.set(lock(&executable.state).entries[place].is_enabled.into())
    }
);

export_steady!(
    /// Runs an executable after a stream's work so far, and after its own last launch.
    fn hipGraphLaunch / hipGraphLaunch_spt(executable: hipGraphExec_t, stream: hipStream_t) uses stream {
        Executable::find(executable)?.launch(stream)
    }
    steady |borrower| {
        let state = &mut *borrower.borrow(&EXECUTABLES, executable.0)?.state.try_lock().ok()?;
        Some(state.memory.is_empty() && state.compiled.try_launch(stream))
    }
);
