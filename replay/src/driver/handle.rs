//! Owns one reference to an OpenCL object.

use super::{Driver, Word, input};
use clreplay_format::functions as f;
use clreplay_format::{Action, Function, ImageShape, KERNEL_ACCESS, Kind, Returns, Role, Status};
use opencl_sys as cl;

/// A valid OpenCL object, which is released when this is dropped. A map or an allocation is only an address here.
pub(crate) struct Handle {
    driver: &'static Driver,
    kind: Kind,
    word: Word,
}

impl Handle {
    /// # Safety
    /// `word` must be an object of this kind and this driver, and the caller must give up one reference to it.
    pub unsafe fn new(driver: &'static Driver, kind: Kind, word: Word) -> Self {
        Self { driver, kind, word }
    }

    pub fn kind(&self) -> Kind {
        self.kind
    }

    pub fn word(&self) -> Word {
        self.word
    }

    /// The object followed by `rest`, if the function takes this kind. A forged trace can give two kinds one id.
    fn arguments(&self, function: &Function, rest: &[Word]) -> Result<Vec<Word>, Status> {
        let fits = function.params[0].role == Role::Handle(self.kind);
        fits.then(|| [&[self.word], rest].concat()).ok_or(Status(cl::CL_INVALID_VALUE))
    }

    /// The answer of a `clGet*Info` function about the object, on the chosen device.
    pub fn info(&self, function: &'static Function, name: u32) -> Option<Vec<u8>> {
        let device = (function.params[1].role == Role::Handle(Kind::Device)).then_some(self.driver.device());
        let subject = self.arguments(function, device.as_slice()).ok()?;
        assert!(function.action == Action::Query && function.params.len() == subject.len() + 4);
        // SAFETY: the object and the device are valid, and are all that the query takes before its name.
        unsafe { self.driver.info(function, &subject, name) }
    }

    /// Flushes or finishes a queue, or enqueues a marker with neither a wait list nor an event.
    pub fn sync(&self, function: &'static Function) -> Result<(), Status> {
        assert!(matches!(function.action, Action::Flush | Action::Finish | Action::Marker));
        // SAFETY: the queue is valid, and these functions accept zero for any other argument.
        unsafe { self.driver.run(function, &self.arguments(function, &[])?) }
    }

    /// Waits for an event's command to end.
    pub fn wait(&self) -> Result<(), Status> {
        if self.kind != Kind::Event {
            return Err(Status(cl::CL_INVALID_EVENT));
        }
        // SAFETY: the list holds one valid event.
        unsafe { self.driver.run(&f::clWaitForEvents, &[1, input(&self.word)]) }
    }

    /// Creates an object from this one, given the arguments between this one and `errcode_ret`.
    ///
    /// # Safety
    /// As for [`Driver::call`].
    pub unsafe fn create(&self, function: &'static Function, rest: &[Word]) -> Result<Self, Status> {
        let Returns::New(kind) = function.returns else { panic!("{} creates nothing", function.name) };
        // SAFETY: the caller vouches for the arguments, and a call that succeeds returns a new reference.
        unsafe { Ok(Self::new(self.driver, kind, self.driver.create(function, &self.arguments(function, rest)?)?)) }
    }

    pub fn create_buffer(&self, size: u64) -> Result<Self, Status> {
        // SAFETY: the only pointer is null.
        unsafe { self.create(&f::clCreateBuffer, &[cl::CL_MEM_READ_WRITE, size, 0]) }
    }

    /// An image without mipmaps that the host may access. Which formats exist depends on the kernels' access in `flags`.
    pub fn create_image(&self, flags: u64, shape: ImageShape) -> Result<Self, Status> {
        let access = flags & KERNEL_ACCESS;
        let (format, desc) = ([shape.channel_order, shape.channel_type], [shape.packed().desc(), [0; 7]]);
        // SAFETY: both structures are whole, and there is no host pointer.
        unsafe { self.create(&f::clCreateImage, &[access, input(&format), input(&desc), 0]) }
    }

    pub fn create_program(&self, source: &[u8]) -> Result<Self, Status> {
        // SAFETY: the list holds one terminated string, and both live to the end of the statement.
        unsafe { self.create(&f::clCreateProgramWithSource, &[1, input(&input(&[source, b"\0"].concat()[..])), 0]) }
    }

    pub fn create_kernel(&self, name: &[u8]) -> Result<Self, Status> {
        // SAFETY: the name is terminated, and lives to the end of the statement.
        unsafe { self.create(&f::clCreateKernel, &[input(&[name, b"\0"].concat()[..])]) }
    }
}

impl Clone for Handle {
    fn clone(&self) -> Self {
        // SAFETY: the object is valid, and the function is the one for its kind.
        _ = Function::retain_and_release(self.kind).map(|[retain, _]| unsafe { self.driver.run(retain, &[self.word]) });
        Self { ..*self }
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        // SAFETY: the reference is this value's own, and the function is the one for its kind.
        _ = Function::retain_and_release(self.kind)
            .map(|[_, release]| unsafe { self.driver.run(release, &[self.word]) });
    }
}
