//! What a program can ask about the devices, which are all alike.

use super::super::codes::cuda;
use super::Event;
use super::session::{Outcome, Session};

pub const DEVICE_NAME: &str = "understudy simulated GPU";
/// CUDA 13.0. It runs the runtimes of 12 and of 13.
pub const DRIVER_VERSION: u32 = 13000;

const PCI_BUS: u64 = 33;
/// The size of `cudaDeviceProp` in CUDA 12 and in CUDA 13.
const PROPERTIES_LEN: [usize; 2] = [1032, 1008];
const UUID_OFFSET: usize = 256;
const MEMORY_OFFSET: usize = 288;

struct Attribute {
    number: u64,
    value: u32,
    /// In `cudaDeviceProp` of CUDA 12 and of CUDA 13. Zero if it is not there.
    offsets: [usize; 2],
}

const fn attribute(number: u64, value: u32, offsets: [usize; 2]) -> Attribute {
    Attribute {
        number,
        value,
        offsets,
    }
}

/// Those that are not zero.
const ATTRIBUTES: &[Attribute] = &[
    attribute(1, 1024, [320, 320]),         // MaxThreadsPerBlock
    attribute(2, 1024, [324, 324]),         // MaxBlockDimX
    attribute(3, 1024, [328, 328]),         // MaxBlockDimY
    attribute(4, 64, [332, 332]),           // MaxBlockDimZ
    attribute(5, 0x7fff_ffff, [336, 336]),  // MaxGridDimX
    attribute(6, 65535, [340, 340]),        // MaxGridDimY
    attribute(7, 65535, [344, 344]),        // MaxGridDimZ
    attribute(8, 49152, [296, 296]),        // MaxSharedMemoryPerBlock
    attribute(9, 65536, [352, 352]),        // TotalConstantMemory
    attribute(10, 32, [308, 308]),          // WarpSize
    attribute(11, 0x7fff_ffff, [312, 312]), // MaxPitch
    attribute(12, 65536, [304, 304]),       // MaxRegistersPerBlock
    attribute(13, 1_000_000, [348, 0]),     // ClockRate
    attribute(14, 512, [368, 368]),         // TextureAlignment
    attribute(15, 1, [384, 0]),             // GpuOverlap
    attribute(16, 1, [388, 384]),           // MultiProcessorCount
    attribute(19, 1, [400, 392]),           // CanMapHostMemory
    attribute(31, 1, [576, 560]),           // ConcurrentKernels
    attribute(33, 1, [584, 568]),           // PciBusId
    attribute(36, 1_000_000, [608, 0]),     // MemoryClockRate
    attribute(37, 4096, [612, 592]),        // GlobalMemoryBusWidth
    attribute(39, 2048, [624, 604]),        // MaxThreadsPerMultiProcessor
    attribute(40, 2, [600, 584]),           // AsyncEngineCount
    attribute(41, 1, [604, 588]),           // UnifiedAddressing
    attribute(51, 32, [376, 376]),          // TexturePitchAlignment
    attribute(75, 8, [360, 360]),           // ComputeCapabilityMajor
    attribute(78, 1, [628, 608]),           // StreamPrioritiesSupported
    attribute(83, 1, [652, 636]),           // ManagedMemory
    attribute(89, 1, [676, 656]),           // ConcurrentManagedAccess
    attribute(91, 1, [684, 664]),           // CanUseHostPointerForRegisteredMem
    attribute(99, 1, [728, 704]),           // HostRegisterSupported
    attribute(113, 1, [736, 712]),          // HostRegisterReadOnlySupported
    attribute(115, 1, [744, 720]),          // MemoryPoolsSupported
    attribute(116, 1, [748, 724]),          // GPUDirectRDMASupported
    attribute(102, 1, [0, 0]),              // VirtualMemoryManagementSupported
    attribute(110, 1, [0, 0]),              // GPUDirectRDMAWithCudaVMMSupported
    attribute(122, 1, [0, 0]),              // CanUse64BitStreamMemOps
    attribute(123, 1, [0, 0]),              // CanUseStreamWaitValueNor
    attribute(144, 1, [0, 0]),              // HostMemoryPoolsSupported
];

impl Attribute {
    fn value_on(&self, device: u32) -> u32 {
        if self.number == PCI_BUS {
            self.value + device
        } else {
            self.value
        }
    }
}

pub fn bus_id(device: u32) -> String {
    format!("0000:{:02x}:00.0", device + 1)
}

pub fn uuid(device: u32) -> [u8; 16] {
    [device as u8 + 1; 16]
}

impl Session<'_> {
    /// The ordinal in an argument.
    pub fn device(&mut self, index: usize) -> Outcome<u32> {
        self.ordinal(self.arguments[index] as u32)
    }

    pub fn ordinal(&mut self, device: u32) -> Outcome<u32> {
        match self.gpu.hardware.devices {
            count if device < count => Ok(device),
            1 if device == 1 => {
                let warning = "the program asks for a second device; --devices sets their number";
                self.gpu.events.push(Event::Warning(warning.into()));
                self.refuse(cuda::INVALID_DEVICE, "there is one device")
            }
            1 => self.refuse(
                cuda::INVALID_DEVICE,
                "there is one device; --devices sets more",
            ),
            count => self.refuse(cuda::INVALID_DEVICE, format!("there are {count} devices")),
        }
    }

    pub fn get_device(&mut self) -> Outcome {
        let device = self.device(1)?;
        self.store_int(self.arguments[0], device)
    }

    pub fn device_count(&mut self) -> Outcome {
        let started = self.start();
        let count = if started.is_ok() {
            self.gpu.hardware.devices
        } else {
            0
        };
        self.store_int(self.arguments[0], count)?;
        started
    }

    pub fn device_attribute(&mut self) -> Outcome {
        let [out, number] = self.take();
        let device = self.device(2)?;
        let known = ATTRIBUTES
            .iter()
            .find(|attribute| attribute.number == number);
        self.store_int(out, known.map_or(0, |attribute| attribute.value_on(device)))
    }

    pub fn device_text(&mut self, text_of: fn(u32) -> String) -> Outcome {
        let [out, room] = self.take();
        let mut text = text_of(self.device(2)?).into_bytes();
        self.require(room as i32 > 0, "no room for the text")?;
        text.truncate(room as usize - 1);
        text.push(0);
        self.store(out, &text)
    }

    pub fn device_by_bus_id(&mut self) -> Outcome {
        let [out, text] = self.take();
        let given = String::from_utf8_lossy(&self.load_text(text)?).to_ascii_lowercase();
        // The domain and the function may be left out.
        let is_meant = |device: &u32| {
            let own = bus_id(*device);
            [&own[..], &own[5..], &own[..10]].contains(&&*given)
        };
        match (0..self.gpu.hardware.devices).find(is_meant) {
            Some(device) => self.store_int(out, device),
            None => self.refuse(cuda::INVALID_DEVICE, ""),
        }
    }

    pub fn device_uuid(&mut self) -> Outcome {
        let device = self.device(1)?;
        self.store(self.arguments[0], &uuid(device))
    }

    pub fn device_properties(&mut self, release: u32) -> Outcome {
        let device = self.device(1)?;
        let layout = usize::from(release >= 13000);
        let mut record = vec![0; PROPERTIES_LEN[layout]];
        let mut put = |offset: usize, bytes: &[u8]| {
            record[offset..][..bytes.len()].copy_from_slice(bytes);
        };
        put(0, DEVICE_NAME.as_bytes());
        put(UUID_OFFSET, &uuid(device));
        put(MEMORY_OFFSET, &self.gpu.hardware.memory.to_le_bytes());
        for attribute in ATTRIBUTES.iter().filter(|one| one.offsets[layout] > 0) {
            put(
                attribute.offsets[layout],
                &attribute.value_on(device).to_le_bytes(),
            );
        }
        self.store(self.arguments[0], &record)
    }

    pub fn total_memory(&mut self) -> Outcome {
        self.device(1)?;
        self.store_word(self.arguments[0], self.gpu.hardware.memory)
    }

    pub fn compute_capability(&mut self) -> Outcome {
        let [major, minor] = self.take();
        self.device(2)?;
        self.store_int(major, 8)?;
        self.store_int(minor, 0)
    }

    /// Every device can reach every other.
    pub fn can_access_peer(&mut self) -> Outcome {
        let is_other = self.device(1)? != self.device(2)?;
        self.store_int(self.arguments[0], is_other.into())
    }

    pub fn priority_range(&mut self) -> Outcome {
        let [least, greatest] = self.take();
        self.store_if_wanted(least, &0i32.to_le_bytes())?;
        self.store_if_wanted(greatest, &super::streams::PRIORITY_MAX.to_le_bytes())
    }
}
