//! Multiplies two matrices with the vendor's BLAS, between two operations of ours, and replays all three as one
//! graph. It needs a GPU, and rocBLAS or cuBLAS on the system's library path.

use std::ffi::{c_int, c_void};
use std::ptr;

use hip_tensor::sys::hipStream_t;
use hip_tensor::{Device, Loan, Platform, Stream, Tensor};
use libloading::{Library, library_filename};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;
type Handle = *mut c_void;
#[rustfmt::skip]
type Sgemm = unsafe extern "C" fn(
    Handle, c_int, c_int, c_int, c_int, c_int,
    *const f32, *const c_void, c_int, *const c_void, c_int, *const f32, *mut c_void, c_int,
) -> c_int;

/// The two libraries' functions differ only in their names, and in the number that means "not transposed".
struct Blas {
    handle: Handle,
    set_stream: unsafe extern "C" fn(Handle, hipStream_t) -> c_int,
    sgemm: Sgemm,
    as_it_is: c_int,
}

impl Blas {
    /// The library and its handle last for the rest of the process.
    fn open(stream: &Stream) -> Result<Self> {
        let (name, [create, set_stream, sgemm], as_it_is) = match stream.device().info().platform {
            Platform::Amd => {
                ("rocblas", ["rocblas_create_handle", "rocblas_set_stream", "rocblas_sgemm"], 111)
            }
            Platform::Nvidia => ("cublas", ["cublasCreate_v2", "cublasSetStream_v2", "cublasSgemm_v2"], 0),
            _ => return Err("this example needs a GPU".into()),
        };
        // SAFETY: the file is the vendor's, its functions have these types, and it is never closed.
        unsafe {
            let library = Box::leak(Box::new(Library::new(library_filename(name))?));
            let create = library.get::<unsafe extern "C" fn(*mut Handle) -> c_int>(create.as_bytes())?;
            let mut handle = ptr::null_mut();
            // A handle belongs to the device that is current, as the stream's is inside `lend`.
            check(stream.lend([], |_, []| create(&mut handle))?)?;
            let (set_stream, sgemm) = (*library.get(set_stream.as_bytes())?, *library.get(sgemm.as_bytes())?);
            Ok(Self { handle, set_stream, sgemm, as_it_is })
        }
    }

    /// `a @ b`, as a new tensor.
    fn product(&self, stream: &Stream, a: &Tensor<f32>, b: &Tensor<f32>) -> Result<Tensor<f32>> {
        let (&[m, k], &[rows, n]) = (a.shape(), b.shape()) else {
            return Err("both must be matrices".into());
        };
        if rows != k {
            return Err(format!("{k} columns meet {rows} rows").into());
        }
        let mut c = stream.zeros([m, n])?;
        let (m, n, k) = (m.try_into()?, n.try_into()?, k.try_into()?);
        let Self { handle, set_stream, sgemm, as_it_is } = *self;
        // SAFETY: the tensors are packed and have these sizes, and the closure only enqueues work on the stream.
        let status = unsafe {
            stream.lend([Loan::read(a), Loan::read(b), Loan::write(&mut c)], |raw, [a, b, c]| {
                match set_stream(handle, raw) {
                    // BLAS is column-major, so it sees each matrix transposed, and is asked for `b @ a`.
                    0 => sgemm(handle, as_it_is, as_it_is, n, m, k, &1.0, b, n, a, k, &0.0, c, n),
                    failure => failure,
                }
            })
        }?;
        check(status).map(|()| c)
    }
}

fn check(status: c_int) -> Result<()> {
    if status == 0 { Ok(()) } else { Err(format!("the BLAS library gave status {status}").into()) }
}

/// It is public so that a test can run it.
pub fn main() -> Result<()> {
    let stream = Device::best()?.stream()?;
    let blas = Blas::open(&stream)?;
    let mut x = stream.upload(&[1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0], [2, 3])?;
    let weight = stream.upload(&[1.0f32, 0.0, 0.0, -1.0, 1.0, 1.0], [3, 2])?;
    let layer = |stream: &Stream, x: &Tensor<f32>| -> Result<Tensor<f32>> {
        let doubled = stream.eval(x * 2.0)?;
        Ok(stream.eval(blas.product(stream, &doubled, &weight)?.relu())?)
    };

    // A first call outside any capture lets the library allocate its workspace.
    assert_eq!(stream.download(&layer(&stream, &x)?)?, [8.0, 2.0, 20.0, 2.0]);
    let (graph, y) = stream.capture_returning(|recorder| Ok(layer(recorder, &x)))?;
    let y = y?;
    stream.set(1, &mut x)?;
    stream.replay(&graph)?;
    println!("on {}:\n{y}", stream.device());
    assert_eq!(stream.download(&y)?, [4.0, 0.0, 4.0, 0.0]);
    Ok(())
}
