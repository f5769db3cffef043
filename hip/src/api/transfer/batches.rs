//! Batches of copies. Every copy is checked before the first is begun.

use super::{
    Mode, Request,
    side::{Side, shared_element_bytes},
    submit,
};
use crate::{Out, Result, api::stream::resolve, boundary::list, types::*};
use core::{
    ffi::{c_uint, c_ulonglong, c_void},
    ptr,
};
use rt_core::copy::{Extent, Residence};

/// A copy of a batch, with its access order and its flags.
type Item = (Request, c_uint, c_uint);

/// `failed` gets the index of a copy that is refused.
fn run(
    stream: hipStream_t,
    count: usize,
    failed: &mut usize,
    item: impl Fn(usize) -> Result<Item>,
) -> Result {
    require!(count > 0, "the batch is empty");
    let stream = resolve(stream)?;
    let checked = |index| {
        let (mut request, order, flags) = item(index)?;
        require!(
            (hipMemcpySrcAccessOrderStream..=hipMemcpySrcAccessOrderAny).contains(&order),
            "{order} is not an order of access"
        );
        require!(
            flags & !hipMemcpyFlagPreferOverlapWithCompute == 0,
            "{flags:#x} is not a set of copy flags"
        );
        if flags != 0 {
            request.transfer = request.transfer.preferring_engine();
        }
        if stream.is_capturing() {
            let is_read_now = order == hipMemcpySrcAccessOrderDuringApiCall;
            require!(!is_read_now, "a captured copy cannot read its source during the call");
            return Ok((request, false));
        }
        let src = request.check(stream.device())?.and_then(|ends| ends.src);
        // Ordinary host memory is always read during the call.
        let is_read_later = src.is_some_and(|src| src != Residence::Pageable);
        Ok((request, order == hipMemcpySrcAccessOrderDuringApiCall && is_read_later))
    };
    let mut must_wait = false;
    for index in 0..count {
        must_wait |= checked(index).inspect_err(|_| *failed = index)?.1;
    }
    (0..count).try_for_each(|index| submit(&stream, Mode::Async, &checked(index)?.0))?;
    if must_wait { Ok(stream.synchronize()?) } else { Ok(()) }
}

/// Tells the caller which copy was at fault, or `usize::MAX` if none was.
fn reporting(failed: Out<usize>, batch: impl FnOnce(&mut usize) -> Result) -> Result {
    let mut index = usize::MAX;
    let result = batch(&mut index);
    failed.set_if_wanted(index);
    result
}

fn of_operation(operation: &hipMemcpy3DBatchOp) -> Result<Item> {
    let array = |operand: hipMemcpy3DOperand| {
        let [array, x, y, z] = operand.op;
        match operand.r#type {
            hipMemcpyOperandTypePointer => Ok(None),
            hipMemcpyOperandTypeArray => {
                Ok(Some(Side::array(hipArray_t(array))?.at_element(hipPos { x, y, z })))
            }
            other => {
                Err(hipErrorInvalidValue.because(format_args!("{other} is not a type of operand")))
            }
        }
    };
    let (dst, src) = (array(operation.dst)?, array(operation.src)?);
    let [dst_element, src_element] = [dst, src].map(|side| side?.element_bytes());
    let element_bytes = shared_element_bytes(dst_element, src_element)?;
    let pointer = |hipMemcpy3DOperand { op: [start, row, layer, _], .. }| {
        let pitch = usize::saturating_mul(row, element_bytes);
        Side::pointer(ptr::with_exposed_provenance(start), pitch, layer)
    };
    let (dst, src) = (dst.unwrap_or(pointer(operation.dst)), src.unwrap_or(pointer(operation.src)));
    let hipExtent { width, height, depth } = operation.extent;
    let extent = Extent::new(width.saturating_mul(element_bytes), height, depth);
    let request = Request::between(dst, src, extent, hipMemcpyDefault)?;
    Ok((request, operation.srcAccessOrder, operation.flags))
}

export!(
    /// Copies `count` ranges. Each set of attributes holds from the copy with its index on.
    #[allow(clippy::too_many_arguments)]
    fn hipMemcpyBatchAsync(
        dsts: *const *mut c_void,
        srcs: *const *const c_void,
        sizes: *const usize,
        count: usize,
        attributes: *const hipMemcpyAttributes,
        attribute_starts: *const usize,
        attribute_count: usize,
        failed: Out<usize>,
        stream: hipStream_t,
    ) -> Result {
        // SAFETY: the caller vouches for the lengths of its lists.
        reporting(failed, |failed| unsafe {
            let (dsts, srcs) = (list(dsts, count, "destinations")?, list(srcs, count, "sources")?);
            let sizes = list(sizes, count, "sizes")?;
            let (attributes, starts) = match attribute_count {
                0 => (&[][..], &[][..]),
                sets => (
                    list(attributes, sets, "attributes")?,
                    list(attribute_starts, sets, "indices")?,
                ),
            };
            require!(
                starts.first().is_none_or(|&first| first == 0)
                    && starts.is_sorted_by(|one, next| one < next)
                    && starts.last().is_none_or(|&last| last < count),
                "the attributes' indices must rise from 0, and stay below {count}"
            );
            run(stream, count, failed, |index| {
                let request =
                    Request::linear(dsts[index], srcs[index], sizes[index], hipMemcpyDefault)?;
                Ok(match attributes[..starts.partition_point(|&start| start <= index)].last() {
                    Some(set) => (request, set.srcAccessOrder, set.flags),
                    None => (request, hipMemcpySrcAccessOrderStream, 0),
                })
            })
        })
    }

    /// Copies `count` boxes.
    fn hipMemcpy3DBatchAsync(
        count: usize,
        operations: *const hipMemcpy3DBatchOp,
        failed: Out<usize>,
        flags: c_ulonglong,
        stream: hipStream_t,
    ) -> Result {
        reporting(failed, |failed| {
            require!(flags == 0, "the flags must be 0, not {flags:#x}");
            // SAFETY: the caller vouches for the length of its list.
            let operations = unsafe { list(operations, count, "copies") }?;
            run(stream, count, failed, |index| of_operation(&operations[index]))
        })
    }
);
