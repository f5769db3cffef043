//! A graph in Graphviz's DOT language. The words for kinds and directions are those that tools for
//! HIP's own output look for.

use super::{
    model::{Body, Graph},
    work::{Parameters, Work},
};
use crate::{Result, boundary::Text, types::*};
use core::ffi::c_uint;
use rt_core::copy::{Ends, Residence};
use std::io::{self, BufWriter, Write};
use std::{collections::BTreeMap, ffi::OsStr, fs::File, os::unix::ffi::OsStrExt, path::Path};

struct Drawing {
    text: BufWriter<File>,
    flags: c_uint,
    /// Graphs and nodes are numbered as they are drawn.
    drawn: usize,
}

/// Makes text stand for itself between quotes. Graphviz reads escapes and entities there.
fn quoted(line: &str) -> String {
    let mut quoted = String::new();
    for character in line.chars() {
        match character {
            '"' | '\\' => quoted.extend(['\\', character]),
            '&' => quoted.push_str("&amp;"),
            '<' => quoted.push_str("&lt;"),
            '>' => quoted.push_str("&gt;"),
            _ if character.is_control() => quoted.push(char::REPLACEMENT_CHARACTER),
            _ => quoted.push(character),
        }
    }
    quoted
}

/// Such as `HtoD`, with `A` for an array.
fn direction(copy: &hipMemcpy3DParms, ends: Ends) -> String {
    let letter = |is_array, end| match (is_array, end) {
        (true, _) => 'A',
        (_, Some(Residence::Device(_))) => 'D',
        _ => 'H',
    };
    let from = letter(copy.srcArray.0 != 0, ends.src);
    format!("{from}to{}", letter(copy.dstArray.0 != 0, Some(ends.dst)))
}

impl Drawing {
    fn number(&mut self) -> usize {
        self.drawn += 1;
        self.drawn
    }

    fn detail(&self, flag: c_uint, line: String) -> Option<String> {
        (self.flags & (flag | hipGraphDebugDotFlagsVerbose) != 0).then_some(line)
    }

    /// The lines of a node's label.
    fn describe(&self, work: &Work) -> Vec<Option<String>> {
        let event = |event: &hipEvent_t| {
            self.detail(hipGraphDebugDotFlagsEventNodeParams, format!("event {:#x}", event.0))
        };
        let (title, mut lines) = match &work.parameters {
            Parameters::Empty => ("EMPTY", vec![]),
            Parameters::Child(_) => ("GRAPH", vec![]),
            Parameters::Kernel(launch) => {
                let ((grid, block, shared), attributes) =
                    (launch.shape.dimensions(), launch.attributes);
                let shape =
                    format!("grid {:?}, block {:?}, {shared} shared bytes", grid.0, block.0);
                let attributes = format!(
                    "cooperative {}, priority {}",
                    attributes.cooperative, attributes.priority
                );
                let lines = vec![
                    Some(launch.function.kernel.metadata().name().into()),
                    self.detail(hipGraphDebugDotFlagsKernelNodeParams, shape),
                    self.detail(hipGraphDebugDotFlagsKernelNodeAttributes, attributes),
                ];
                ("KERNEL", lines)
            }
            Parameters::Copy(copy, ends) => {
                let hipExtent { width, height, depth } = copy.extent;
                let (from, to) = (copy.srcPtr.ptr, copy.dstPtr.ptr);
                let line = format!("{width} x {height} x {depth} from {from:p} to {to:p}");
                let line = self.detail(hipGraphDebugDotFlagsMemcpyNodeParams, line);
                ("MEMCPY", vec![ends.map(|ends| direction(copy, ends)), line])
            }
            Parameters::Fill(hipMemsetParams {
                dst, elementSize, width, height, value, ..
            }) => {
                let line = format!(
                    "{width} x {height} of {elementSize} bytes at {:#x}: {value:#x}",
                    dst.addr()
                );
                ("MEMSET", vec![self.detail(hipGraphDebugDotFlagsMemsetNodeParams, line)])
            }
            Parameters::Host(host) => {
                let function = host.r#fn.map_or(0, |function| function as usize);
                let line = format!("function {function:#x}, data {:p}", host.userData);
                ("HOST", vec![self.detail(hipGraphDebugDotFlagsHostNodeParams, line)])
            }
            Parameters::Record(handle) => ("EVENT_RECORD", vec![event(handle)]),
            Parameters::Wait(handle) => ("EVENT_WAIT", vec![event(handle)]),
            Parameters::Allocate(allocation) => {
                let (bytes, address) = (allocation.request.bytes, allocation.block.address().get());
                ("MEM_ALLOC", vec![self.detail(0, format!("{bytes} bytes at {address:#x}"))])
            }
            Parameters::Free(block) => {
                ("MEM_FREE", vec![self.detail(0, format!("{:#x}", block.address().get()))])
            }
            Parameters::Semaphores(lists) if lists.are_waits => ("EXT_SEMAPHORE_WAIT", vec![]),
            Parameters::Semaphores(_) => ("EXT_SEMAPHORE_SIGNAL", vec![]),
            Parameters::Batch(_, operations) => {
                ("BATCH_MEM_OP", vec![self.detail(0, format!("{} operations", operations.len()))])
            }
        };
        lines.insert(0, Some(title.into()));
        lines
    }

    fn draw(&mut self, body: &Body, name: usize) -> io::Result<()> {
        writeln!(self.text, "subgraph cluster_{name} {{\nlabel=\"graph {name}\";")?;
        let mut numbers = BTreeMap::new();
        for (&id, node) in &body.nodes {
            let number = self.number();
            numbers.insert(id, number);
            let mut lines = self.describe(&node.work);
            if let Parameters::Child(child) = &node.work.parameters {
                let name = self.number();
                lines.push(Some(format!("graph {name}")));
                self.draw(&child.graph.lock(), name)?;
            }
            lines.push(
                self.detail(hipGraphDebugDotFlagsHandles, format!("node {:#x}", node.handle.0)),
            );
            let lines: Vec<_> = lines.iter().flatten().map(|line| quoted(line)).collect();
            writeln!(self.text, "node_{number} [shape=box, label=\"{}\"];", lines.join("\\n"))?;
        }
        for (from, to) in body.edges() {
            writeln!(self.text, "node_{} -> node_{};", numbers[from], numbers[to])?;
        }
        writeln!(self.text, "}}")
    }
}

export!(
    /// Writes a graph to a file, with the details that the flags ask for.
    fn hipGraphDebugDotPrint(graph: hipGraph_t, path: Text, flags: c_uint) -> Result {
        let graph = Graph::find(graph)?;
        let path = Path::new(OsStr::from_bytes(path.bytes("the path")?));
        let write = || {
            let mut drawing =
                Drawing { text: BufWriter::new(File::create(path)?), flags, drawn: 0 };
            drawing.text.write_all(b"digraph dot {\n")?;
            drawing.draw(&graph.lock(), 0)?;
            drawing.text.write_all(b"}\n")?;
            drawing.text.flush()
        };
        write().map_err(|error| {
            hipErrorOperatingSystem.because(format_args!("cannot write {path:?}: {error}"))
        })
    }
);

#[test]
fn a_name_cannot_leave_its_label() {
    assert_eq!(quoted("a\"]; b -> c\n\\N&lt;"), "a\\\"]; b -&gt; c\u{fffd}\\\\N&amp;lt;");
}
