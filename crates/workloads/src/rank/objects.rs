//! What a rank has open, by id.

use fabcheck_ofi::{
    AddressVector, Buffer, CompletionQueue, Counter, Domain, Endpoint, Error, Fabric, Info, MemoryRegion, Object,
    Result, Span,
};
use fabcheck_scenario::wire::{self, Id, InfoAt, Place};
use std::any::{Any, type_name};
use std::collections::HashMap;

#[derive(Default)]
pub struct Objects {
    /// Each with the number of things that were opened before it.
    by_id: HashMap<Id, (u64, Box<dyn Any>)>,
    opened: u64,
}

fn missing<T: ?Sized>(id: Id) -> Error {
    let kind = type_name::<T>().rsplit("::").next().unwrap_or_default().trim_end_matches('>');
    Error::Invalid(format!("there is no {kind} with id {id}"))
}

/// Defines a function that finds the libfabric object in a box, by reference or by mutable reference.
macro_rules! as_object {
    ($name:ident, $downcast:ident $(, $mutable:tt)?) => {
        fn $name(any: &$($mutable)? dyn Any) -> Option<&$($mutable)? dyn Object> {
            as_object!(@try any, $downcast, Fabric Domain Endpoint CompletionQueue Counter AddressVector MemoryRegion);
            None
        }
    };
    (@try $any:ident, $downcast:ident, $($type:ident)*) => {$(
        if $any.is::<$type>() {
            return Some($any.$downcast::<$type>()?);
        }
    )*};
}
as_object!(as_object, downcast_ref);
as_object!(as_object_mut, downcast_mut, mut);

impl Objects {
    pub fn add(&mut self, id: Id, object: impl Any) -> Result<()> {
        if self.by_id.contains_key(&id) {
            return Err(Error::Invalid(format!("id {id} is in use")));
        }
        self.opened += 1;
        self.by_id.insert(id, (self.opened, Box::new(object)));
        Ok(())
    }

    pub fn get<T: Any>(&self, id: Id) -> Result<&T> {
        self.by_id.get(&id).and_then(|(_, any)| any.downcast_ref()).ok_or_else(|| missing::<T>(id))
    }

    pub fn get_mut<T: Any>(&mut self, id: Id) -> Result<&mut T> {
        self.by_id.get_mut(&id).and_then(|(_, any)| any.downcast_mut()).ok_or_else(|| missing::<T>(id))
    }

    pub fn object(&self, id: Id) -> Result<&dyn Object> {
        self.by_id.get(&id).and_then(|(_, any)| as_object(&**any)).ok_or_else(|| missing::<dyn Object>(id))
    }

    pub fn find(&self, test: impl Fn(&dyn Object) -> bool) -> Option<Id> {
        self.by_id.iter().find(|(_, (_, any))| as_object(&**any).is_some_and(&test)).map(|(&id, _)| id)
    }

    pub fn info(&self, InfoAt { list, index }: InfoAt) -> Result<&Info> {
        let entry = self.get::<Vec<Info>>(list)?.get(index as usize);
        entry.ok_or_else(|| Error::Invalid(format!("list {list} has no entry {index}")))
    }

    pub fn place(&self, Place { buffer, offset }: Place) -> Result<(&Buffer, usize)> {
        Ok((self.get(buffer)?, offset as usize))
    }

    pub fn span_mut(&mut self, span: wire::Span) -> Result<(&mut Buffer, Span)> {
        Ok((self.get_mut(span.at.buffer)?, range(span)))
    }

    /// Closes an object, frees a list or unmaps a buffer. An object that the provider refuses to close stays.
    pub fn close(&mut self, id: Id) -> Result<()> {
        let (_, any) = self.by_id.get_mut(&id).ok_or_else(|| missing::<dyn Object>(id))?;
        as_object_mut(&mut **any).map_or(Ok(()), Object::close)?;
        if let Some(Ok(buffer)) = self.by_id.remove(&id).map(|(_, any)| any.downcast::<Buffer>()) {
            buffer.unmap();
        }
        Ok(())
    }
}

pub fn range(span: wire::Span) -> Span {
    Span { offset: span.at.offset as usize, len: span.len as usize }
}

/// Newest first, but endpoints before the regions that their operations may be using.
impl Drop for Objects {
    fn drop(&mut self) {
        let mut all: Vec<_> = self.by_id.drain().map(|(_, entry)| entry).collect();
        all.sort_by_key(|(order, any)| (!any.is::<Endpoint>(), std::cmp::Reverse(*order)));
    }
}
