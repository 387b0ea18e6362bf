//! Writes the calls of `cl_ext_buffer_device_address` as calls to `device_address.c`, which works without it too.

use super::arguments::Overrides;
use super::{TranslateError, Translator, syntax};
use clreplay_format::device_address::{EXEC_INFO, PROPERTY};
use clreplay_format::functions as f;
use clreplay_format::{Action, Call, Family, Key, Kind, ObjectId, Value};
use opencl_sys as cl;

pub(super) const SUPPORT_FILE: (&str, &str) = ("support/device_address.c", include_str!("c/device_address.c"));

impl Translator<'_> {
    /// Writes a call if it belongs to the extension, and says whether it did.
    pub(super) fn device_address_call(&mut self, call: &Call) -> Result<bool, TranslateError> {
        let has_property = call.get(Key::properties).property(PROPERTY).is_some();
        let statement = match (call.function.action, call.device_address()) {
            (Action::MakeBuffer, Some(address)) => self.addressed_buffer(call, address)?,
            // Only a driver that has the extension could refuse these for the same reason.
            (Action::MakeBuffer, None) if has_property && call.returned_error() => return Ok(true),
            _ if call.takes_device_addresses() && call.returned_error() => return Ok(true),
            (Action::MakeBuffer, None) if has_property => {
                return self.call(&call.with_function(&f::clCreateBuffer)).map(|()| true);
            }
            (Action::SetArg, _) if call.takes_device_addresses() => self.device_pointer(call)?,
            (Action::SetExecInfo, _) => match self.indirect_pointers(call)? {
                Some(statement) => statement,
                None => return Ok(false),
            },
            _ => return Ok(false),
        };
        self.listing.add(&statement);
        self.listing.calls += 1;
        self.addressed_buffers.get_or_insert_default().extend(call.result());
        Ok(true)
    }

    pub(super) fn has_device_address(&self, buffer: ObjectId) -> bool {
        self.addressed_buffers.as_ref().is_some_and(|buffers| buffers.contains(&buffer))
    }

    fn addressed_buffer(&mut self, call: &Call, address: u64) -> Result<String, TranslateError> {
        let context = self.handle(Some(Kind::Context), call.handle(Kind::Context).unwrap_or_default())?;
        let (flags, size) = (call.get(Key::flags).number(), call.get(Key::size).number());
        let mut overrides = Overrides::new();
        self.host_side(call, &mut overrides)?;
        let (contents, uses_svm) = match call.get(Key::host_ptr) {
            Value::Pointer(svm) => (self.pointer(*svm)?, true),
            _ => (overrides.remove(&Key::host_ptr).unwrap_or("NULL".into()), false),
        };
        self.recorded_addresses.insert(address..address.saturating_add(size).saturating_add(1));
        let buffer = call.result().map_or("unused".into(), |id| self.variables.create(Kind::Mem, id));
        let (flags, size) = (Family::MemFlags.name_of(flags), syntax::unsigned(size));
        let arguments = format!("{context}, {flags}, {size}, {contents}, {uses_svm}, {address:#x}u");
        Ok(format!("MAKE({}, {buffer}, create_addressed_buffer({arguments}));", call.index))
    }

    fn device_pointer(&self, call: &Call) -> Result<String, TranslateError> {
        let address = match call.get(Key::arg_value) {
            Value::Pointer(pointer) => self.pointer(*pointer)?,
            outside => format!("(void *){:#x}u", outside.number()),
        };
        let (kernel, index) = (self.kernel(call)?, call.get(Key::arg_index).number() as u32);
        Ok(format!("CALL({}, set_device_pointer({kernel}, {index}, {address}));", call.index))
    }

    /// Where SVM stands in, a kernel's two lists become one. So a change to either sets both.
    fn indirect_pointers(&self, call: &Call) -> Result<Option<String>, TranslateError> {
        let names = [EXEC_INFO, cl::CL_KERNEL_EXEC_INFO_SVM_PTRS.into()].map(Value::Number);
        let earlier: Vec<_> = self.state.kernel_of(call).into_iter().flat_map(|it| it.setup(ObjectId::NULL)).collect();
        let latest = |name: &Value| [call].into_iter().chain(&earlier).find(|it| it.get(Key::param_name) == name);
        let lists = names.each_ref().map(latest);
        if lists[0].is_none() || !names.contains(call.get(Key::param_name)) || call.returned_error() {
            return Ok(None);
        }
        let [addresses, svm] = lists.map(|list| {
            let pointers = list.into_iter().flat_map(|list| list.get(Key::param_value).pointers());
            let live = pointers.filter(|pointer| self.variables.get(pointer.allocation).is_some());
            live.map(|pointer| self.pointer(*pointer)).collect::<Result<Vec<_>, _>>()
        });
        let (addresses, svm) = (addresses?, svm?);
        let counts = format!("{}, {}", addresses.len(), svm.len());
        let (kernel, both) = (self.kernel(call)?, syntax::array("void *", addresses.into_iter().chain(svm)));
        Ok(Some(format!("CALL({}, set_indirect_pointers({kernel}, {counts}, {both}));", call.index)))
    }

    fn kernel(&self, call: &Call) -> Result<String, TranslateError> {
        Ok(self.handle(Some(Kind::Kernel), call.handle(Kind::Kernel).unwrap_or_default())?)
    }
}
