//! Memory pools, from which streams allocate and free in their own order.

use std::collections::BTreeMap;

use super::super::codes::cuda;
use super::memory::{Allocation, GAP, Owner, Residence};
use super::objects::Kind;
use super::queue::{Access, Job, Task};
use super::session::{Outcome, Session};

// `CUmemLocationType`, in which all that follow the host are on the host too.
const NOWHERE: u32 = 0;
pub const ON_DEVICE: u32 = 1;
const ON_HOST: u32 = 2;
// `CUmemAllocationType`.
pub const PINNED: u32 = 1;
const MANAGED: u32 = 2;
/// `CUmemAccess_flags`.
pub const READ_WRITE: u32 = 3;
const ACCESS_DESCRIPTION_LEN: u64 = 12;

// `CUmemPool_attribute`. The first three are switches.
const LAST_SWITCH: u64 = 3;
const RELEASE_THRESHOLD: u64 = 4;
const RESERVED_NOW: u64 = 5;
const RESERVED_MOST: u64 = 6;
const USED_NOW: u64 = 7;
const USED_MOST: u64 = 8;

/// A kind of memory, and the device that it is on or near.
type Location = (Residence, u32);

#[derive(Clone)]
struct Pool {
    location: Location,
    /// Zero for no limit.
    len_max: u64,
    attributes: BTreeMap<u64, u64>,
    /// By device.
    access: BTreeMap<u32, u32>,
}

#[derive(Clone, Default)]
pub struct Pools {
    live: BTreeMap<u64, Pool>,
    default: BTreeMap<Location, u64>,
    current: BTreeMap<Location, u64>,
}

impl Pools {
    fn add(&mut self, handle: u64, location: Location, len_max: u64) {
        let pool = Pool {
            location,
            len_max,
            attributes: (1..=LAST_SWITCH).map(|switch| (switch, 1)).collect(),
            access: [(location.1, READ_WRITE)].into(),
        };
        self.live.insert(handle, pool);
    }
}

impl Session<'_> {
    /// From a `CUmemLocation` and a `CUmemAllocationType`.
    fn location(&mut self, address: u64, allocation_type: u32) -> Outcome<Location> {
        let place = self.load_int(address)?;
        let id = self.load_int(address.wrapping_add(4))?;
        match (allocation_type, place) {
            (PINNED, ON_DEVICE) => Ok((Residence::Device, self.ordinal(id)?)),
            (PINNED, ON_HOST..) => Ok((Residence::Pinned, 0)),
            (MANAGED, ON_DEVICE) => Ok((Residence::Managed, self.ordinal(id)?)),
            (MANAGED, NOWHERE | ON_HOST..) => Ok((Residence::Managed, 0)),
            _ => self.invalid("an unknown kind of memory"),
        }
    }

    /// The device in the argument with this index.
    pub fn device_location(&mut self, index: usize) -> Outcome<Location> {
        Ok((Residence::Device, self.device(index)?))
    }

    /// The `CUmemLocation` in the argument with this index, and the type in the next.
    pub fn named_location(&mut self, index: usize) -> Outcome<Location> {
        self.location(self.arguments[index], self.arguments[index + 1] as u32)
    }

    fn default_pool(&mut self, location: Location) -> u64 {
        if let Some(known) = self.gpu.pools.default.get(&location) {
            return *known;
        }
        let handle = self.issue(Kind::Pool);
        self.gpu.pools.add(handle, location, 0);
        self.gpu.pools.default.insert(location, handle);
        handle
    }

    fn current_pool(&mut self, location: Location) -> u64 {
        match self.gpu.pools.current.get(&location) {
            Some(chosen) => *chosen,
            None => self.default_pool(location),
        }
    }

    fn pool(&mut self, handle: u64) -> Outcome<&mut Pool> {
        if !self.gpu.pools.live.contains_key(&handle) {
            return self.dead(Kind::Pool, handle, cuda::INVALID_VALUE);
        }
        Ok(self
            .gpu
            .pools
            .live
            .get_mut(&handle)
            .expect("it has just been looked up"))
    }

    pub fn store_default_pool(&mut self, location: Location) -> Outcome {
        let pool = self.default_pool(location);
        self.store_word(self.arguments[0], pool)
    }

    pub fn store_current_pool(&mut self, location: Location) -> Outcome {
        let pool = self.current_pool(location);
        self.store_word(self.arguments[0], pool)
    }

    pub fn set_current_pool(&mut self, location: Location, handle: u64) -> Outcome {
        let is_there = self.pool(handle)?.location == location;
        self.require(is_there, "a pool of another device")?;
        self.gpu.pools.current.insert(location, handle);
        Ok(())
    }

    pub fn create_pool(&mut self) -> Outcome {
        let [out, properties] = self.take();
        let [types, _, _, len_max] = self.load_words(properties)?;
        let location = self.location(properties + 8, types as u32)?;
        let handle = self.hand_out(Kind::Pool, out)?;
        self.gpu.pools.add(handle, location, len_max);
        Ok(())
    }

    /// What has been allocated from it lasts until it is freed.
    pub fn destroy_pool(&mut self) -> Outcome {
        let [handle] = self.take();
        let is_default = self.gpu.pools.default.values().any(|pool| *pool == handle);
        self.require(!is_default, "a default pool")?;
        if self.gpu.pools.live.remove(&handle).is_none() {
            return self.dead_on_release(Kind::Pool, handle, cuda::INVALID_VALUE);
        }
        self.gpu.pools.current.retain(|_, pool| *pool != handle);
        self.end(handle);
        Ok(())
    }

    /// A pool keeps nothing in reserve, so there is nothing to trim.
    pub fn trim_pool(&mut self) -> Outcome {
        self.pool(self.arguments[0]).map(drop)
    }

    fn used_in_pool(&self, handle: u64) -> u64 {
        let buffers = self.gpu.memory.buffers();
        let own = buffers
            .filter(|one| one.owner == Owner::Pool(handle) && one.history.released.is_none());
        own.map(|buffer| buffer.span.len).sum()
    }

    pub fn pool_attribute(&mut self) -> Outcome {
        let [handle, attribute, out] = self.take();
        let kept = self
            .pool(handle)?
            .attributes
            .get(&attribute)
            .copied()
            .unwrap_or(0);
        match attribute {
            1..=LAST_SWITCH => self.store_int(out, kept as u32),
            RELEASE_THRESHOLD | RESERVED_MOST | USED_MOST => self.store_word(out, kept),
            RESERVED_NOW | USED_NOW => self.store_word(out, self.used_in_pool(handle)),
            _ => self.refuse(cuda::INVALID_VALUE, "CUDA 13.0 has no such attribute"),
        }
    }

    pub fn set_pool_attribute(&mut self) -> Outcome {
        let [handle, attribute, given] = self.take();
        let value = match attribute {
            1..=LAST_SWITCH => self.load_int(given)?.into(),
            RELEASE_THRESHOLD => self.load_word(given)?,
            RESERVED_MOST | USED_MOST => self.used_in_pool(handle),
            _ => return self.invalid("an attribute that cannot be set"),
        };
        self.pool(handle)?.attributes.insert(attribute, value);
        Ok(())
    }

    /// The devices and the flags in an array of `CUmemAccessDesc`.
    pub fn access_descriptions(&mut self, array: u64, count: u64) -> Outcome<Vec<(u32, u32)>> {
        let mut all = Vec::new();
        for index in 0..count {
            let address = array.wrapping_add(index * ACCESS_DESCRIPTION_LEN);
            let (residence, device) = self.location(address, PINNED)?;
            let flags = self.load_int(address + 8)?;
            if residence == Residence::Device {
                all.push((device, flags));
            }
        }
        Ok(all)
    }

    pub fn set_pool_access(&mut self) -> Outcome {
        let [handle, array, count] = self.take();
        let access = self.access_descriptions(array, count)?;
        self.pool(handle)?.access.extend(access);
        Ok(())
    }

    pub fn pool_access(&mut self) -> Outcome {
        let [out, handle, location] = self.take();
        let (_, device) = self.location(location, PINNED)?;
        let flags = self.pool(handle)?.access.get(&device).copied().unwrap_or(0);
        self.store_int(out, flags)
    }

    pub fn allocate_on_stream(&mut self) -> Outcome {
        let stream = self.stream(2)?;
        let device = self
            .gpu
            .contexts
            .device_of(self.gpu.streams.context_of(stream));
        let pool = self.current_pool((Residence::Device, device));
        self.allocate_in_order(pool, stream)
    }

    pub fn allocate_from_pool(&mut self) -> Outcome {
        let stream = self.stream(3)?;
        self.allocate_in_order(self.arguments[2], stream)
    }

    /// The address comes at once, and the memory when the stream gets there.
    fn allocate_in_order(&mut self, handle: u64, stream: u64) -> Outcome {
        let [out, len] = self.take();
        let used = self.used_in_pool(handle).saturating_add(len);
        let pool = self.pool(handle)?;
        let (residence, device) = pool.location;
        if pool.len_max > 0 && used > pool.len_max {
            return self.refuse(cuda::OUT_OF_MEMORY, "the pool is full");
        }
        let wanted = Allocation {
            len,
            alignment: GAP,
            residence,
            device,
            owner: Owner::Pool(handle),
        };
        let Some(span) = self.allocate_buffer(out, wanted)? else {
            return Ok(());
        };
        for attribute in [RESERVED_MOST, USED_MOST] {
            let most = self.pool(handle)?.attributes.entry(attribute).or_default();
            *most = used.max(*most);
        }
        let task = Task::new(Job::Allocation(span.address), vec![Access::new(span, true)]);
        self.launch(stream, task);
        Ok(())
    }

    pub fn free_on_stream(&mut self) -> Outcome {
        let stream = self.stream(1)?;
        let Some(span) = self.buffer_to_free(false)? else {
            return Ok(());
        };
        self.end_registrations(span);
        let front = self.gpu.streams.front(stream);
        self.check_races(&[Access::new(span, true)], None, &front);
        self.launch(stream, Task::new(Job::Release(span.address), Vec::new()));
        let origin = self.origin();
        if let Some(buffer) = self.gpu.memory.buffer_at_mut(span.address) {
            buffer.history.released = Some(origin);
        }
        Ok(())
    }
}
