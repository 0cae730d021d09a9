//! Our own record of a capture's launches, for runtimes whose graphs cannot be used. Replaying it issues each
//! launch again.

use std::borrow::Borrow;
use std::cell::{Cell, RefCell};
use std::panic::{RefUnwindSafe, UnwindSafe};

use hip_sys::hipStream_t;

use crate::Result;

/// What a graph may hold, if it is to cross threads and `catch_unwind`.
pub(crate) trait Storable: Send + Sync + UnwindSafe + RefUnwindSafe + 'static {}
impl<T: Send + Sync + UnwindSafe + RefUnwindSafe + 'static> Storable for T {}

/// Enqueues the same work each time that it is called, with the device current.
pub(super) type Command = Box<dyn Fn(hipStream_t) -> Result<()> + Send + Sync + UnwindSafe + RefUnwindSafe>;

/// What `issue` does with a call on this thread.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    Run,
    RunAndTape,
    Tape,
}

thread_local! {
    static MODE: Cell<Mode> = const { Cell::new(Mode::Run) };
    static TAPED: RefCell<Vec<Command>> = const { RefCell::new(Vec::new()) };
}

/// Makes a call that enqueues work. Whatever may be recorded in a graph goes through here.
#[inline]
pub(crate) fn issue<A: ToOwned<Owned: Storable> + ?Sized>(
    stream: hipStream_t,
    arguments: &A,
    call: impl Fn(&A, hipStream_t) -> Result<()> + Storable,
) -> Result<()> {
    let mode = MODE.get();
    if mode != Mode::Tape {
        call(arguments, stream)?;
    }
    if mode != Mode::Run {
        keep(arguments, call);
    }
    Ok(())
}

#[cold]
#[inline(never)]
fn keep<A: ToOwned<Owned: Storable> + ?Sized>(
    arguments: &A,
    call: impl Fn(&A, hipStream_t) -> Result<()> + Storable,
) {
    let arguments = arguments.to_owned();
    TAPED.with_borrow_mut(|taped| taped.push(Box::new(move |stream| call(arguments.borrow(), stream))));
}

/// The calls that `enqueue` issues. They reach the runtime only if it `also_runs` them.
pub(super) fn take<R>(also_runs: bool, enqueue: impl FnOnce() -> R) -> (R, Vec<Command>) {
    struct Reset;
    impl Drop for Reset {
        fn drop(&mut self) {
            MODE.set(Mode::Run);
            TAPED.take();
        }
    }
    let _even_on_panic = Reset;
    MODE.set(if also_runs { Mode::RunAndTape } else { Mode::Tape });
    (enqueue(), TAPED.take())
}
