//! What one process's dispatches share on one GPU: the instruction cache and the trap handler.

use super::{Port, Step, blame};
use crate::Rule;
use crate::memory::{Bus, PAGE, Ranges};
use object::elf;
use sim_isa::{AccessKind, CodeCache, GlobalWaveSync, TrapHandler};
use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Weak};

/// The start of a kernel's code, by which a change is noticed.
type Fingerprint = [u8; 256];

#[derive(Default)]
pub(crate) struct Shaders {
    pub trap_handler: Option<TrapHandler>,
    /// Whether the client has ever flushed HDP (M10).
    pub hdp_flushed: bool,
    pub(super) code: CodeCache,
    /// Those of the other host threads that have run workgroups.
    pub(super) helpers_code: Vec<CodeCache>,
    pub(super) gws: GlobalWaveSync,
    pub launches: u64,
    /// The scratch that each running launch may use, and its queue (S1).
    scratch_users: Vec<(Weak<()>, u32, Range<u64>)>,
    /// Since the last invalidation: the code that has been mapped, the entries that have run, and
    /// the names that have been found.
    mapped: Ranges<()>,
    fingerprints: HashMap<u64, Fingerprint>,
    names: HashMap<u64, Option<String>>,
}

impl Shaders {
    pub fn map_code(&mut self, range: Range<u64>) {
        self.mapped.insert(range, ());
    }

    pub(super) fn forget_code(&mut self) {
        self.code.invalidate();
        self.helpers_code.clear();
    }

    pub(super) fn note_invalidation(&mut self) {
        self.mapped = Ranges::default();
        self.fingerprints.clear();
        self.names.clear();
    }
}

impl Port<'_> {
    pub(super) fn kernel_name(&mut self, descriptor: u64) -> String {
        self.symbol(descriptor).unwrap_or_else(|| format!("{descriptor:#x}"))
    }

    fn symbol(&mut self, descriptor: u64) -> Option<String> {
        let name = self.shaders.names.entry(descriptor);
        name.or_insert_with(|| find_symbol(&mut self.bus, descriptor)).clone()
    }

    /// Checks that the instruction cache cannot hold older code for this entry (C3).
    pub(super) fn check_code(&mut self, entry: u64, kernel: u64) -> Step {
        let mut code: Fingerprint = [0; _];
        let fetched = self.bus.read(entry, &mut code, AccessKind::Fetch);
        fetched.map_err(blame(Rule::C2, "the kernel's code"))?;
        let changed = self.shaders.fingerprints.insert(entry, code).is_some_and(|old| old != code);
        // ROCr puts its built-in shaders in host memory, once, with no invalidation.
        let unflushed = self.shaders.mapped.get(entry).is_some()
            && (self.bus.buffer(entry).is_some_and(|b| b.is_vram())
                || self.symbol(kernel).is_some());
        if changed || unflushed {
            let why = format!("the instruction cache was not invalidated after loading {entry:#x}");
            self.imprudent(Rule::C3, why);
            if !self.harsh.is_on() {
                self.shaders.note_invalidation();
                self.shaders.forget_code();
            }
        }
        Ok(())
    }

    /// Notes that this queue uses scratch for as long as the token lives.
    pub(super) fn claim_scratch(&mut self, range: Range<u64>) -> Arc<()> {
        let (users, token) = (&mut self.shaders.scratch_users, Arc::new(()));
        users.retain(|(token, ..)| token.strong_count() > 0);
        let rival = users.iter().find_map(|(_, queue, theirs)| {
            (*queue != self.ring.queue && theirs.start < range.end && range.start < theirs.end)
                .then_some(*queue)
        });
        users.push((Arc::downgrade(&token), self.ring.queue, range));
        if let Some(queue) = rival {
            self.imprudent(Rule::S1, format!("queue {queue} is using the same scratch memory"));
        }
        token
    }
}

/// The name of a kernel descriptor, from the dynamic symbols of the loaded image around it. Such
/// an image has segments but no sections. Names serve only messages and traces.
fn find_symbol(bus: &mut Bus, descriptor: u64) -> Option<String> {
    const MOST_ENTRIES: u64 = 1 << 20;
    let (mapping, _) = bus.vm.get(descriptor)?;
    let mut pages = (mapping.start / PAGE..=descriptor / PAGE).rev().map(|page| page * PAGE);
    let base = pages.find(|&page| bus.get(page) == Ok(elf::ELFMAG))?;
    let mut word = |offset: u64| bus.get::<u64>(base.wrapping_add(offset)).ok();

    // The offsets are those of Elf64_Ehdr, Elf64_Phdr, Elf64_Dyn and Elf64_Sym.
    let (headers, count) = (word(32)? as u32, word(56)? as u16);
    let mut headers = (0..count).map(|index| u64::from(headers) + 56 * u64::from(index));
    let header =
        headers.find(|&at| word(at).is_some_and(|kind| kind as u32 == elf::PT_DYNAMIC.0))?;
    let dynamic = u64::from(word(header + 16)? as u32);
    let mut tag = |wanted: elf::DynamicTag| {
        let at = (0..64).map(|i| dynamic + 16 * i).find(|&at| word(at) == Some(wanted.0 as u64))?;
        word(at + 8).map(|offset| u64::from(offset as u32))
    };
    let (symbols, strings, hash) = (tag(elf::DT_SYMTAB)?, tag(elf::DT_STRTAB)?, tag(elf::DT_HASH)?);
    let mut entries = (0..(word(hash)? >> 32).min(MOST_ENTRIES)).map(|i| symbols + 24 * i);
    let symbol = entries.find(|&at| word(at + 8) == Some(descriptor - base))?;
    let start = strings + u64::from(word(symbol)? as u32);
    let bytes = (start..start + PAGE).map_while(|at| word(at).map(|word| word as u8));
    let name = String::from_utf8(bytes.take_while(|&byte| byte != 0).collect()).ok()?;
    Some(name.strip_suffix(".kd").unwrap_or(&name).escape_debug().to_string())
}
