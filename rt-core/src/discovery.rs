//! Finding the GPUs that this process may use.

use crate::{
    Options, Result,
    code::Processor,
    generation::Generation,
    visibility::{self, Repeat},
};
use alloc::{format, string::String, sync::Arc, vec::Vec};
use core::fmt;
use kfd::{
    Driver, Errno, Lazy, RenderNode,
    topology::{self, Node},
};

const OVERRIDE: &str = "HSA_OVERRIDE_GFX_VERSION";

/// Why a GPU, or every GPU, cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Unavailable {
    /// A device node could not be opened.
    #[error("{path}: {errno}{}", advice(*errno))]
    DeviceNode { path: String, errno: Errno },
    #[error("{0}")]
    Topology(topology::Unreadable),
    #[error("the driver lists no GPU")]
    NoneListed,
    #[error(
        "node {node} is {chip}, and only gfx90a, gfx942, gfx950 and gfx10.3 to gfx12.0 are supported"
    )]
    UnknownChip { node: u32, chip: String },
    #[error("{variable} makes node {node} pass for {claimed}, whose code a {real} cannot run")]
    Override { variable: String, node: u32, real: Processor, claimed: Processor },
    #[error("{variable}={value:?} hides every GPU")]
    Hidden { variable: &'static str, value: String },
}

impl Unavailable {
    /// Refuses to do without a GPU only because memory or descriptors are short just now.
    pub(crate) fn unless_shortage(self) -> Result<Self> {
        match self {
            Self::DeviceNode { errno, .. } | Self::Topology(topology::Unreadable { errno, .. })
                if errno.is_shortage() =>
            {
                Err(kfd::Error { operation: "open", errno }.into())
            }
            _ => Ok(self),
        }
    }
}

fn advice(errno: Errno) -> &'static str {
    match errno {
        Errno::ENOENT => {
            " (the amdgpu driver is not loaded, or this container was not given the device)"
        }
        Errno::EACCES | Errno::EPERM => {
            " (the user needs the render group, and a container needs the device)"
        }
        _ => "",
    }
}

pub(crate) struct Reasons<'a>(pub &'a [Unavailable]);

impl fmt::Display for Reasons<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = |index| if index == 0 { "" } else { "; " };
        self.0
            .iter()
            .enumerate()
            .try_for_each(|(index, reason)| write!(f, "{}{reason}", separator(index)))
    }
}

/// A GPU that can be used.
pub(crate) struct Found {
    pub node: Node,
    render_node: Lazy<Arc<RenderNode>>,
    /// Follows the real chip.
    pub generation: &'static Generation,
    /// The chip whose code it is given.
    pub processor: Processor,
}

impl Found {
    /// Its render node, which stays open from now on.
    pub fn render_node(
        &self,
        driver: &Driver,
    ) -> core::result::Result<&Arc<RenderNode>, Unavailable> {
        self.render_node.get_or_make(|| self.open(driver))
    }

    /// This wakes the GPU and makes page tables (linux: amdgpu_driver_open_kms).
    fn open(&self, driver: &Driver) -> core::result::Result<Arc<RenderNode>, Unavailable> {
        RenderNode::open(driver, &self.node).map_err(|error| Unavailable::DeviceNode {
            path: self.node.render_node(),
            errno: error.errno,
        })
    }
}

/// The usable GPUs in the order of their indices, and why the others are not.
pub(crate) fn discover(
    driver: &Driver,
    options: &Options,
) -> Result<(Vec<Found>, Vec<Unavailable>)> {
    let (mut found, mut skipped) = (Vec::new(), Vec::new());
    for node in topology::gpus(&**driver.host()) {
        match node {
            Ok(node) => {
                let claim = read_override(options, node.index)?;
                let probe = |gpu: Found| {
                    // A sandbox may refuse a node only when it is opened. So the first is, which most programs go
                    // on to use, and once any GPU has been skipped all the rest are.
                    if found.is_empty() {
                        gpu.render_node(driver)?;
                    } else if !skipped.is_empty()
                        || !driver.host().may_open(&gpu.node.render_node())
                    {
                        gpu.open(driver)?;
                    }
                    Ok(gpu)
                };
                match examine(driver, node, claim).and_then(probe) {
                    Ok(gpu) => found.push(gpu),
                    Err(reason) => skipped.push(reason.unless_shortage()?),
                }
            }
            Err(unreadable) => skipped.push(Unavailable::Topology(unreadable).unless_shortage()?),
        }
    }
    if found.is_empty() && skipped.is_empty() {
        skipped.push(Unavailable::NoneListed);
    }

    // As in ROCr, a mode that the GPUs or the driver refuse leaves the driver's own.
    let parse = |value: &str| ["0", "1"].contains(&value).then(|| value == "1");
    if let Some(on) = options.variable("HSA_XNACK", "0 or 1", parse)? {
        _ = driver.set_xnack(on);
    }

    // The second list counts among the GPUs that the first has left.
    let list = |name, repeat| Some((name, repeat, (options.variables)(name)?));
    let lists = [
        list("ROCR_VISIBLE_DEVICES", Repeat::EndsTheList),
        list("HIP_VISIBLE_DEVICES", Repeat::IsSkipped)
            .or_else(|| list("CUDA_VISIBLE_DEVICES", Repeat::IsSkipped)),
    ];
    for (variable, repeat, value) in lists.into_iter().flatten() {
        let had_some = !found.is_empty();
        found = visibility::select(&value, repeat, found, |gpu| gpu.node.unique_id);
        if had_some && found.is_empty() {
            skipped.push(Unavailable::Hidden { variable, value });
        }
    }
    Ok((found, skipped))
}

/// The chip that a node is told to pass for, and the variable that says so.
fn read_override(options: &Options, node: u32) -> Result<Option<(String, Processor)>> {
    let parse = |value: &str| {
        let mut parts =
            value.split('.').map(|part| part.trim().parse::<u8>().ok().filter(|&part| part < 100));
        let [major, minor, stepping] = [(); 3].map(|()| parts.next().flatten().map(u32::from));
        let version = major? * 10000 + minor? * 100 + stepping?;
        Processor::from_kfd_version(version).filter(|_| parts.next().is_none())
    };
    for variable in [format!("{OVERRIDE}_{node}"), OVERRIDE.into()] {
        if let Some(processor) =
            options.variable(&variable, "a GPU's version, such as 11.0.0", parse)?
        {
            return Ok(Some((variable, processor)));
        }
    }
    Ok(None)
}

fn examine(
    driver: &Driver,
    node: Node,
    claim: Option<(String, Processor)>,
) -> core::result::Result<Found, Unavailable> {
    let version = node.gfx_target_version;
    let (Some(generation), Some(real)) =
        (Generation::of(version), Processor::from_kfd_version(version))
    else {
        let chip = format!("gfx{}{:x}{:x}", version / 10000, version / 100 % 100, version % 100);
        return Err(Unavailable::UnknownChip { node: node.index, chip });
    };
    let processor = match claim {
        Some((variable, claimed)) if !generation.runs_code_of(claimed) => {
            return Err(Unavailable::Override { variable, node: node.index, real, claimed });
        }
        Some((_, claimed)) => claimed,
        None => real,
    };
    Ok(Found { node, render_node: Lazy::new(driver.host()), generation, processor })
}
