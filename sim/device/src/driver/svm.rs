//! The SVM ioctl (linux: kfd_svm.c). Pages never migrate: a GPU reaches them in place.

use super::{Answer, Call, ioctl::Argument, refuse};
use crate::Rule;
use crate::memory::{PAGE, SvmRange};
use kfd::{Errno, uapi::*};
use std::ops::Range;

impl Call<'_> {
    pub(super) fn svm(&mut self, args: &mut SvmArgs, argument: Argument) -> Answer {
        let SvmArgs { start_addr: start, size, op, nattr } = *args;
        if argument.size < size_of::<SvmArgs>() + nattr as usize * size_of::<SvmAttribute>() {
            return refuse(
                Rule::M14,
                Errno::EINVAL,
                "the request's size leaves out the attributes",
            );
        }
        let range = start..start.saturating_add(size);
        if start == 0 || size == 0 || !(start | size).is_multiple_of(PAGE) {
            return refuse(Rule::M14, Errno::EINVAL, format!("{range:x?} is not whole pages"));
        }
        // A program may advise on any pointer, so neither of the next two errors breaks a rule.
        self.probe(start, size)?;
        if self.process.contexts.iter().any(|c| c.vm.overlapping(range.clone()).next().is_some()) {
            return Err(Errno::EADDRINUSE.into());
        }
        if self.process.svm.xnack
            && let Some(gpu) = self.process.contexts.iter().position(|c| c.render.is_none())
        {
            self.imprudent(Rule::M14, format!("SVM admits GPU {gpu}, which has had no ACQUIRE_VM"));
        }
        let list = argument.address + size_of::<SvmArgs>() as u64;
        let mut attributes: Vec<SvmAttribute> = self.client().get_array(list, nattr)?;
        match op {
            KFD_IOCTL_SVM_OP_SET_ATTR => self.set_attributes(range, &attributes),
            KFD_IOCTL_SVM_OP_GET_ATTR => {
                self.get_attributes(range, &mut attributes)?;
                Ok(self.client().put(list, &*attributes)?)
            }
            _ => refuse(Rule::M14, Errno::EINVAL, format!("unknown operation {op}")),
        }
    }

    fn set_attributes(&mut self, range: Range<u64>, attributes: &[SvmAttribute]) -> Answer {
        let (mut pieces, mut next) = (Vec::new(), range.start);
        let fresh = self.process.svm.default_range();
        for (found, state) in self.process.svm.ranges.overlapping(range.clone()) {
            let found = found.start.max(range.start)..found.end.min(range.end);
            pieces.push((next..found.start, fresh));
            next = found.end;
            pieces.push((found, *state));
        }
        pieces.push((next..range.end, fresh));
        pieces.retain(|(piece, _)| !piece.is_empty());
        for (_, state) in &mut pieces {
            attributes.iter().try_for_each(|attribute| self.apply(state, attribute))?;
        }
        for (piece, state) in pieces {
            self.process.svm.ranges.insert(piece, state);
        }
        Ok(())
    }

    fn apply(&self, state: &mut SvmRange, &SvmAttribute { kind, value }: &SvmAttribute) -> Answer {
        let location = || match (kind, value) {
            (_, KFD_IOCTL_SVM_LOCATION_SYSMEM)
            | (KFD_IOCTL_SVM_ATTR_PREFERRED_LOC, KFD_IOCTL_SVM_LOCATION_UNDEFINED) => Ok(value),
            _ => self.gpu(value).map(|_| value),
        };
        match kind {
            KFD_IOCTL_SVM_ATTR_PREFERRED_LOC => state.preferred = location()?,
            KFD_IOCTL_SVM_ATTR_PREFETCH_LOC => state.prefetched = location()?,
            KFD_IOCTL_SVM_ATTR_ACCESS..=KFD_IOCTL_SVM_ATTR_NO_ACCESS => {
                let bit = 1 << self.gpu(value)?;
                let set = |bits: u64, on: bool| if on { bits | bit } else { bits & !bit };
                state.access = set(state.access, kind == KFD_IOCTL_SVM_ATTR_ACCESS);
                state.access_in_place =
                    set(state.access_in_place, kind == KFD_IOCTL_SVM_ATTR_ACCESS_IN_PLACE);
            }
            KFD_IOCTL_SVM_ATTR_SET_FLAGS => state.flags |= value,
            KFD_IOCTL_SVM_ATTR_CLR_FLAGS => state.flags &= !value,
            KFD_IOCTL_SVM_ATTR_GRANULARITY => state.granularity = value.min(0x3f),
            _ => return refuse(Rule::M14, Errno::EINVAL, format!("unknown attribute {kind}")),
        }
        Ok(())
    }

    /// Answers with what all the ranges there have in common.
    fn get_attributes(&self, range: Range<u64>, attributes: &mut [SvmAttribute]) -> Answer {
        let svm = &self.process.svm;
        let mut states: Vec<_> = svm.ranges.overlapping(range).map(|(_, state)| *state).collect();
        if states.is_empty() {
            states.push(svm.default_range());
        }
        let all = |of: fn(&SvmRange) -> u64| states.iter().fold(u64::MAX, |bits, s| bits & of(s));
        let location = |of: fn(&SvmRange) -> u32| {
            let agreed = states.iter().all(|state| of(state) == of(&states[0]));
            if agreed { of(&states[0]) } else { KFD_IOCTL_SVM_LOCATION_UNDEFINED }
        };
        for SvmAttribute { kind, value } in attributes {
            match *kind {
                KFD_IOCTL_SVM_ATTR_PREFERRED_LOC => *value = location(|s| s.preferred),
                KFD_IOCTL_SVM_ATTR_PREFETCH_LOC => *value = location(|s| s.prefetched),
                KFD_IOCTL_SVM_ATTR_SET_FLAGS => *value = all(|s| s.flags.into()) as u32,
                KFD_IOCTL_SVM_ATTR_CLR_FLAGS => *value = all(|s| (!s.flags).into()) as u32,
                KFD_IOCTL_SVM_ATTR_GRANULARITY => {
                    *value = states.iter().map(|s| s.granularity).min().unwrap_or_default();
                }
                KFD_IOCTL_SVM_ATTR_ACCESS => {
                    let bit = 1 << self.gpu(*value)?;
                    *kind = match (all(|s| s.access) & bit, all(|s| s.access_in_place) & bit) {
                        (0, 0) => KFD_IOCTL_SVM_ATTR_NO_ACCESS,
                        (0, _) => KFD_IOCTL_SVM_ATTR_ACCESS_IN_PLACE,
                        _ => KFD_IOCTL_SVM_ATTR_ACCESS,
                    };
                }
                _ => {
                    return refuse(
                        Rule::M14,
                        Errno::EINVAL,
                        format!("cannot get attribute {kind}"),
                    );
                }
            }
        }
        Ok(())
    }
}
