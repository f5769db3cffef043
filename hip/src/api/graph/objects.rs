//! User objects: things of the program's that last as long as the graphs that use them.

use super::model::Graph;
use crate::{
    Out, Result,
    handles::{Kind, Table, lock},
    process::process,
    types::*,
};
use core::{
    ffi::{c_int, c_uint, c_void},
    ptr::with_exposed_provenance_mut,
};
use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, Weak},
};

static OBJECTS: Table<Mutex<Object>> = Table::new(Kind::UserObject);

/// Dropping it runs the program's destructor.
pub struct Payload {
    handle: usize,
    destroy: unsafe extern "C" fn(*mut c_void),
    data: usize,
}

impl Drop for Payload {
    fn drop(&mut self) {
        _ = OBJECTS.remove(self.handle);
        // SAFETY: the program asked for this call.
        unsafe { (self.destroy)(with_exposed_provenance_mut(self.data)) }
    }
}

#[derive(Default)]
struct Object {
    payload: Weak<Payload>,
    /// The program's own.
    references: References,
}

/// One owner's references to an object. The caller of any method holds the payload too, so that the
/// destructor never runs under a lock.
#[derive(Clone, Default)]
struct References {
    count: u64,
    payload: Option<Arc<Payload>>,
}

impl References {
    fn add(&mut self, payload: &Arc<Payload>, count: c_uint) {
        self.count += u64::from(count);
        self.payload = Some(payload.clone());
    }

    fn remove(&mut self, count: c_uint) -> Result {
        let held = self.count;
        let too_many = || ignore(format_args!("{count} references are released, of {held} held"));
        self.count = held.checked_sub(count.into()).ok_or_else(too_many)?;
        self.payload.take_if(|_| self.count == 0);
        Ok(())
    }
}

/// A graph's references, by handle.
#[derive(Clone, Default)]
pub struct Holdings(BTreeMap<usize, References>);

impl Holdings {
    pub fn payloads(&self) -> impl Iterator<Item = Arc<Payload>> {
        self.0.values().filter_map(|references| references.payload.clone())
    }
}

/// HIP answers a miscount with success, and AMD's tests insist on that. The user is still told.
fn ignore(cause: impl core::fmt::Display) -> crate::Error {
    hipSuccess.because(format_args!("{cause}, so the call is ignored"))
}

fn check_count(count: c_uint) -> Result {
    require!((1..=c_int::MAX as c_uint).contains(&count), "{count} is not a count of references");
    Ok(())
}

fn find(handle: hipUserObject_t, count: c_uint) -> Result<(Arc<Mutex<Object>>, Arc<Payload>)> {
    process()?;
    check_count(count)?;
    if !Kind::UserObject.matches(handle.0) {
        return Err(OBJECTS.refuse(hipErrorInvalidValue, handle.0));
    }
    let destroyed = || ignore("the user object has been destroyed");
    let object = OBJECTS.find(handle.0).ok_or_else(destroyed)?;
    let payload = lock(&object).payload.upgrade().ok_or_else(destroyed)?;
    Ok((object, payload))
}

export!(
    /// Creates an object whose destructor runs when the program, its graphs, its executables and
    /// their launches have all let go of it.
    fn hipUserObjectCreate(
        object: Out<hipUserObject_t>,
        data: *mut c_void,
        destroy: hipHostFn_t,
        count: c_uint,
        flags: c_uint,
    ) -> Result {
        process()?;
        let out = object.required()?;
        let destroy =
            destroy.ok_or_else(|| hipErrorInvalidValue.because("the destructor is null"))?;
        require!(
            flags == hipUserObjectNoDestructorSync,
            "the flags must be hipUserObjectNoDestructorSync"
        );
        check_count(count)?;
        let handle = OBJECTS.insert(Mutex::default())?;
        let object = OBJECTS.get(handle)?;
        let payload = Arc::new(Payload { handle, destroy, data: data.expose_provenance() });
        let mut object = lock(&object);
        object.payload = Arc::downgrade(&payload);
        object.references.add(&payload, count);
        out.write(hipUserObject_t(handle));
        Ok(())
    }

    /// Gives the program more references.
    fn hipUserObjectRetain(object: hipUserObject_t, count: c_uint) -> Result {
        let (object, payload) = find(object, count)?;
        lock(&object).references.add(&payload, count);
        Ok(())
    }

    /// Gives up some of the program's references.
    fn hipUserObjectRelease(object: hipUserObject_t, count: c_uint) -> Result {
        let (object, _payload) = find(object, count)?;
        lock(&object).references.remove(count)
    }

    /// Gives a graph references: new ones, or the program's as far as it has any.
    fn hipGraphRetainUserObject(
        graph: hipGraph_t,
        handle: hipUserObject_t,
        count: c_uint,
        flags: c_uint,
    ) -> Result {
        let graph = Graph::find(graph)?;
        require!(flags & !hipGraphUserObjectMove == 0, "{flags:#x} is not a set of retain flags");
        let (object, payload) = find(handle, count)?;
        graph.lock().objects.0.entry(handle.0).or_default().add(&payload, count);
        if flags == hipGraphUserObjectMove {
            let own = &mut lock(&object).references;
            own.remove(own.count.min(count.into()) as c_uint)?;
        }
        Ok(())
    }

    /// Gives up some of a graph's references.
    fn hipGraphReleaseUserObject(
        graph: hipGraph_t,
        handle: hipUserObject_t,
        count: c_uint,
    ) -> Result {
        let (graph, _found) = (Graph::find(graph)?, find(handle, count)?);
        let held = &mut graph.lock().objects.0;
        let mut references = held.remove(&handle.0).unwrap_or_default();
        let result = references.remove(count);
        held.extend((references.count > 0).then_some((handle.0, references)));
        result
    }
);
