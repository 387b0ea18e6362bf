//! The small OpenCL app that `doctor` runs, captures and replays. It is built in, so that no C compiler is needed.

use crate::driver::{Driver, Word, input, output};
use crate::heartbeat::Heartbeat;
use crate::platform;
use clreplay_format::{Function, Status, functions as f};
use opencl_sys as cl;
use std::error::Error;
use std::ffi::CStr;

const KERNEL: &CStr = c"multiply_add";
const SOURCE: &CStr = c"__kernel void multiply_add(__global const float *x, __global float *y) {
    size_t i = get_global_id(0);
    y[i] = 3.0f * x[i] + y[i];
}
";
const COUNT: usize = 1024;

/// Runs one kernel on the device at this place among the loader's, as an app would, and checks what it computes.
pub fn run_test_app(slot: usize) -> Result<(), Box<dyn Error + Send + Sync>> {
    platform::end_with_parent();
    platform::prepare_worker();
    let mut driver = Driver::load(None, &[], Heartbeat::on(&tempfile::tempfile()?)?)?;
    driver.choose(*driver.devices().get(slot).ok_or("the driver does not list the device")?);
    // These are small whole numbers, so no device rounds them.
    let x: Vec<f32> = (1..=COUNT).map(|i| i as f32).collect();
    let y: Vec<f32> = (0..COUNT).map(|i| (5 + i % 7) as f32).collect();
    let sums: Vec<f32> = x.iter().zip(&y).map(|(x, y)| 3.0 * x + y).collect();
    let [x_after, y_after] = multiply_add(&driver, [&x, &y])?;
    for (name, expected, actual) in [("x", x, x_after), ("y", sums, y_after)] {
        if let Some(i) = (0..COUNT).find(|&i| actual[i] != expected[i]) {
            return Err(format!("{name}[{i}] is {}, where {} is right", actual[i], expected[i]).into());
        }
    }
    Ok(())
}

/// Gives what both buffers hold after the launch.
fn multiply_add(driver: &Driver, inputs: [&[f32]; 2]) -> Result<[Vec<f32>; 2], String> {
    let failed = |function: &Function, status: Status| format!("{} failed with {status}", function.name);
    // SAFETY: each use below gives the function's own parameters, with addresses of values that outlive the call.
    let create =
        |function, words: &[Word]| unsafe { driver.create(function, words) }.map_err(|it| failed(function, it));
    // SAFETY: likewise, and the reads block.
    let run = |function, words: &[Word]| unsafe { driver.run(function, words) }.map_err(|it| failed(function, it));

    let (device, bytes) = (driver.device(), size_of::<[f32; COUNT]>() as Word);
    let properties = [cl::CL_CONTEXT_PLATFORM as Word, driver.platform(), 0];
    let context = create(&f::clCreateContext, &[input(&properties), 1, input(&device), 0, 0])?;
    let queue = create(&f::clCreateCommandQueue, &[context, device, 0])?;
    let program = create(&f::clCreateProgramWithSource, &[context, 1, input(&SOURCE.as_ptr()), 0])?;
    run(&f::clBuildProgram, &[program, 1, input(&device)]).map_err(|failure| {
        // SAFETY: the program and the device come from the driver.
        let log = unsafe { driver.info(&f::clGetProgramBuildInfo, &[program, device], cl::CL_PROGRAM_BUILD_LOG) };
        format!("{failure}\n{}", String::from_utf8_lossy(&log.unwrap_or_default()).trim_end_matches('\0'))
    })?;
    let kernel = create(&f::clCreateKernel, &[program, input(KERNEL)])?;
    let mut buffers = [0; 2];
    for (index, (buffer, values)) in buffers.iter_mut().zip(inputs).enumerate() {
        let flags = cl::CL_MEM_READ_WRITE | cl::CL_MEM_COPY_HOST_PTR;
        *buffer = create(&f::clCreateBuffer, &[context, flags, bytes, input(values)])?;
        run(&f::clSetKernelArg, &[kernel, index as Word, size_of::<Word>() as Word, input(&*buffer)])?;
    }
    run(&f::clEnqueueNDRangeKernel, &[queue, kernel, 1, 0, input(&COUNT)])?;
    let mut results = [vec![0.0; COUNT], vec![0.0; COUNT]];
    for (buffer, values) in buffers.into_iter().zip(&mut results) {
        run(&f::clEnqueueReadBuffer, &[queue, buffer, cl::CL_TRUE.into(), 0, bytes, output(&mut values[..])])?;
        run(&f::clReleaseMemObject, &[buffer])?;
    }
    run(&f::clReleaseKernel, &[kernel])?;
    run(&f::clReleaseProgram, &[program])?;
    run(&f::clReleaseCommandQueue, &[queue])?;
    run(&f::clReleaseContext, &[context])?;
    Ok(results)
}
