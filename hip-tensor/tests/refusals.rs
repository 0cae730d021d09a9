//! A bad argument gives a typed error, and writes nothing.

use hip_tensor::ErrorKind::*;
use hip_tensor::{
    Cast, DType, Device, ErrorKind, Indexing, Input, Layout, Loan, Op, Output, Result, SharedView, Stream,
};

fn stream() -> Stream {
    Device::best().unwrap().stream().unwrap()
}

#[track_caller]
fn refused<T>(result: Result<T>, kind: ErrorKind, words: &str) {
    let error = result.map(drop).expect_err("it is refused");
    assert!(error.kind() == kind && error.to_string().contains(words), "{error:?}");
}

#[test]
fn views() -> Result<()> {
    let x = stream().zeros::<u16>([2, 3])?;
    refused(x.permute([0, 0]), InvalidDim, "permute: [0, 0] names dim 0 twice");
    refused(x.transpose(0, -3), InvalidDim, "dim -3 is out of range for 2 dims");
    refused(x.slice(1, ..4), OutOfBounds, "0..4 is not within dim 1");
    refused(x.slice_step(1, .., 0), InvalidArgument, "step");
    refused(x.select(0, 2), OutOfBounds, "index 2");
    refused(x.broadcast([2, 4]), ShapeMismatch, "[2, 3] does not broadcast to [2, 4]");
    refused(x.broadcast([1, 1, 1, 1, 1, 1, 1, 2, 3]), RankTooHigh, "9 dims");
    refused(x.broadcast([1 << 62, 2, 3]), Overflow, "too many elements");
    refused(x.transpose(0, 1)?.reshape([6]), NeedsContiguous, "copy_reshaped");
    refused(x.roll([1], [1])?.slice(1, ..2), NeedsContiguous, "contiguous first");
    refused(x.roll_flat(1)?.flip([0]), NeedsContiguous, "contiguous first");
    refused(x.strided([2, 3], [4, 1], 0), OutOfBounds, "position 6, in a buffer of 6");
    refused(x.strided([3], [-1], 1), OutOfBounds, "before its buffer");
    refused(x.strided([5], [1 << 62], 0), Overflow, "span");
    refused(x.reinterpret::<u32>(), Misaligned, "does not divide");
    refused(x.transpose(0, 1)?.reinterpret::<u8>(), NeedsContiguous, "not packed");
    refused(x.view().into_typed::<i16>(), DTypeMismatch, "holds u16, not i16");
    Ok(())
}

#[test]
fn operations() -> Result<()> {
    let stream = stream();
    let (x, row) = (stream.zeros::<i32>([2, 3])?, stream.zeros::<i32>([4])?);
    let mut y = stream.full::<i32>([2, 4], 7)?;
    refused(stream.copy(&x, &mut y), ShapeMismatch, "copy: source has shape [2, 3], destination [2, 4]");
    refused(stream.copy_reshaped(&x, &mut y), ShapeMismatch, "6 elements");
    refused(stream.add(&row, &x, &mut y), ShapeMismatch, "add: b has shape [2, 3]");
    refused(stream.scale(0.5, &mut y), InvalidScalar, "`cast`");
    refused(stream.set(1u64 << 31, &mut y), InvalidScalar, "2147483648 is not a value of i32");
    refused(stream.scale(2, &mut y.view_mut().reinterpret::<bool>()?), DTypeMismatch, "bool");
    refused(stream.cast(&row.reinterpret_dyn(DType::C32)?, &mut y), DTypeMismatch, "complex");
    refused(
        stream.affine_cast(Cast::default(), &row, &row, None, &mut y),
        DTypeMismatch,
        "scale has type i32",
    );
    refused(stream.set(0, &mut y.view_mut().broadcast([3, 2, 4])?), OutputOverlaps, "twice");
    refused(stream.set(0, &mut y.view_mut().roll([1], [1])?), NeedsContiguous, "rolled");
    refused(stream.cat_into(&[x.view(), x.view()], 1, &mut y), ShapeMismatch, "[2, 6]");
    refused(stream.stack_into(&[x.view()][..0], 0, &mut y), InvalidArgument, "no inputs");
    refused(stream.pad_into(&x, [(0, 0); 3], 0, &mut y), InvalidDim, "more dims");
    refused(stream.repeat(&x, [usize::MAX, 1]), Overflow, "too large");
    refused(stream.meshgrid(&[row.view(); 9], Indexing::Ij), RankTooHigh, "9 inputs");
    refused(stream.index_select_into(&x, 1, &row.reinterpret::<f32>()?, &mut y), DTypeMismatch, "indices");
    refused(stream.upload_into(&[1, 2], &mut y), ShapeMismatch, "32 bytes");
    refused(stream.download(&row.broadcast([1 << 56, 4])?), OutOfMemory, "host");
    assert_eq!(stream.download(&y)?, [7; 8]);
    Ok(())
}

#[test]
fn outputs_that_share_elements() -> Result<()> {
    let stream = stream();
    let whole = stream.upload(&[1, 2, 3, 4, 5, 6, 7, 8], [2, 4])?.into_shared();
    let columns = |start| whole.slice(1, start..start + 2);
    let (left, mut middle, mut right) = (columns(0)?, columns(1)?, columns(2)?);
    refused(stream.copy(&left, &mut middle), Aliased, "may share an element");
    refused(stream.copy(&left, &mut left.clone()), Aliased, "copy");
    refused(stream.run_batch(&[Op::set(0, &mut right)?, Op::set(0, &mut middle)?]), Aliased, "of member 1");
    let mut unwritable = left.broadcast([2, 2, 2])?;
    refused(
        stream.run_batch(&[Op::set(0, &mut right)?, Op::set(0, &mut unwritable)?]),
        OutputOverlaps,
        "twice",
    );
    assert_eq!(stream.download(&whole)?, [1, 2, 3, 4, 5, 6, 7, 8]);

    stream.copy(&left, &mut right)?;
    assert_eq!(stream.download(&whole)?, [1, 2, 1, 2, 5, 6, 5, 6]);
    Ok(())
}

#[test]
fn prepared_operations_check_their_operands_again() -> Result<()> {
    let stream = stream();
    let numbers: Vec<u8> = (0..128).collect();
    let (x, mut y) = (stream.upload(&numbers, [128])?, stream.zeros::<u8>([64])?);
    let copy = stream.prepare(&Op::copy(&x.slice(0, ..64)?, &mut y)?)?;
    let mut run = |input| stream.run_prepared(&copy, &[input], &[Output::new(&mut y)]);
    let signed = x.reinterpret::<i8>()?;
    refused(run(Input::at(&x, 65)), OutOfBounds, "position 128");
    refused(run(Input::at(&x, usize::MAX)), Overflow, "span");
    refused(run(Input::new(&x)), ShapeMismatch, "prepared for shape [64]");
    refused(run(Input::at(&signed, 0)), DTypeMismatch, "prepared for u8");
    // It was planned for aligned vectors.
    run(Input::at(&x, 3))?;
    refused(stream.run_prepared(&copy, &[], &[Output::new(&mut y)]), InvalidArgument, "inputs and outputs");
    assert_eq!(stream.download(&y)?, numbers[3..67]);
    Ok(())
}

#[test]
fn an_index_out_of_range_touches_nothing_and_fails_the_next_wait() -> Result<()> {
    let stream = stream();
    let (table, mut indices) = (stream.upload(&[1, 2, 3], [3])?, stream.upload(&[2, -1, 3], [3])?);
    let mut y = stream.full::<i32>([3], 7)?;
    stream.index_select_into(&table, 0, &indices, &mut y)?;
    refused(stream.synchronize(), IndexOutOfRange, "out of range");
    assert_eq!(stream.download(&y)?, [3, 7, 7]);

    let fresh = stream.index_select(&table, 0, &indices)?;
    refused(stream.download(&fresh), IndexOutOfRange, "out of range");
    assert_eq!(stream.download(&fresh)?, [3, 0, 0]);

    let update = stream.capture(|recorder| recorder.index_copy(&table, 0, &indices, &mut y))?;
    stream.replay(&update)?;
    refused(stream.synchronize(), IndexOutOfRange, "out of range");
    assert_eq!(stream.download(&y)?, [3, 7, 1]);
    stream.upload_into(&[1, 2, 0], &mut indices)?;
    stream.replay(&update)?;
    assert_eq!(stream.download(&y)?, [3, 1, 2]);
    Ok(())
}

#[test]
fn foreign_pointers() -> Result<()> {
    let (device, layout) = (stream().device(), Layout::packed([2])?);
    // SAFETY: each is refused, so its memory is never used.
    let borrow = |address| unsafe {
        SharedView::from_raw_parts(device, std::ptr::without_provenance_mut(address), DType::F32, layout)
    };
    refused(borrow(0), InvalidArgument, "null");
    refused(borrow(0x1002), Misaligned, "0x1002");
    refused(borrow(usize::MAX - 3), Overflow, "address space");
    Ok(())
}

#[test]
fn huge_arguments_are_refused_at_once() -> Result<()> {
    let stream = stream();
    let (one, mut y) = (stream.zeros::<u32>([1])?, stream.zeros::<u32>([1])?);
    let endless = one.broadcast([1 << 60])?;
    refused(stream.index_copy(&endless, 0, &endless, &mut y), Overflow, "index_copy: source");
    refused(stream.index_select(&one, 0, &endless), OutOfMemory, "allocate");
    refused(stream.capture(|recorder| recorder.download(&endless).map(drop)), Capture, "download");
    refused(stream.zeros::<u8>(vec![1; 1 << 22]), RankTooHigh, "4194304 dims");
    refused(stream.pad(&one, [(usize::MAX, usize::MAX)], 0), Overflow, "too long");
    let empty = stream.zeros::<u8>([1 << 62, 0, 1 << 62])?;
    refused(stream.pad(&empty, [(1, 0), (0, 0)], 0), Overflow, "too many elements");
    refused(stream.cat(&[empty.view(); 4], 0), Overflow, "too long");
    Ok(())
}

#[test]
fn a_flat_roll_that_is_flattened_to_one_dim_is_a_plain_roll() -> Result<()> {
    let flattened = hip_tensor::flatten(&[Layout::packed([2, 2])?.roll_flat(1)?])?;
    assert_eq!(flattened, [Layout::packed([4])?.roll([1], [0])?]);
    Ok(())
}

#[test]
fn a_mutable_view_reaches_only_what_it_borrowed() -> Result<()> {
    let stream = stream();
    let (one, cell) = (stream.upload(&[9u32], [1])?, Layout::packed([1])?);
    // Position 0 is before the second half. Along dim 1, position 4 is in a gap between its rows.
    for (dim, foreign, own) in [(0, 0, 5), (1, 0, 3), (1, 4, 7)] {
        let mut x = stream.zeros::<u32>([2, 4])?;
        let write = stream.prepare(&Op::copy(&one, &mut stream.zeros([1])?)?)?;
        let (_, mut half) = x.view_mut().split_at(dim, 1 << dim)?;
        let (outside, inside) = (cell.with_offset(foreign)?, cell.with_offset(own)?);
        let leaves = |result: Result<()>| refused(result, OutOfBounds, "leaves the mutable view");
        leaves(stream.run_prepared(&write, &[Input::new(&one)], &[Output::at(&mut half, foreign)]));
        leaves(stream.copy_within(&mut half, &inside, &outside));
        leaves(half.view_mut().strided([1], [1], foreign).map(drop));
        leaves(half.view_mut().with_layout(outside).map(drop));
        leaves(half.view_mut().reinterpret::<u8>()?.strided([1], [1], 4 * foreign + 3).map(drop));
        leaves(half.view_mut().slice(0, ..0)?.with_layout(inside).map(drop));
        // Nor may it read what the other half is free to write.
        leaves(stream.copy_within(&mut half, &outside, &inside));
        leaves(half.view().flip([1])?.with_layout(outside).map(drop));
        leaves(stream.run_prepared(
            &write,
            &[Input::at(&half, foreign)],
            &[Output::new(&mut stream.zeros::<u32>([1])?)],
        ));

        half.view().slice(0, ..0)?.with_layout(inside)?;
        stream.run_prepared(&write, &[Input::new(&one)], &[Output::at(&mut half, own)])?;
        assert_eq!(stream.download(&x)?, (0..8).map(|at| if at == own { 9 } else { 0 }).collect::<Vec<_>>());
        refused(x.view_mut().broadcast([2, 2, 4])?.split_at(0, 1), OutputOverlaps, "twice");
        refused(x.view_mut().strided([2, 3], [1, 1], 0)?.split(0, 1), OutputOverlaps, "twice");
    }
    Ok(())
}

#[test]
fn long_views_that_interleave_are_accepted() -> Result<()> {
    let stream = stream();
    let x = stream.zeros::<u8>([1, 100_001, 3])?.into_shared();
    let mut even = x.slice_step(2, .., 2)?;
    let mut odd = x.slice_step(1, .., 2)?.slice_step(2, 1.., 2)?;
    stream.run_batch(&[Op::set(1, &mut even)?, Op::set(2, &mut odd)?])?;
    assert_eq!(stream.download(&x)?[..9], [1, 2, 1, 1, 0, 1, 1, 2, 1]);

    let y = stream.zeros::<u8>([1_000_003, 5])?.into_shared();
    let rows = |step, first| y.slice_step(0, .., step)?.slice_step(1, first.., 2);
    stream.run_batch(&[Op::set(1, &mut rows(2, 0)?)?, Op::set(2, &mut rows(3, 1)?)?])?;
    refused(
        stream.run_batch(&[Op::set(1, &mut rows(2, 0)?)?, Op::set(2, &mut rows(3, 2)?)?]),
        Aliased,
        "batch",
    );
    Ok(())
}

#[test]
fn a_placeholder_is_only_for_a_whole_new_result() -> Result<()> {
    let stream = stream();
    let (x, mut other) = (stream.upload(&[1, 0], [2])?, stream.zeros::<f32>([2])?);
    refused(stream.run_new(|y| Op::transform(1, &x, 1, y)), InvalidArgument, "fill the placeholder");
    refused(stream.run_new::<bool>(|_| Op::set(1, &mut other)), InvalidArgument, "fill the placeholder");
    refused(stream.run_new(|y| Op::copy(&x, y.with_shape([3])?)), ShapeMismatch, "destination [3]");
    let copy = stream.run_new(|y| {
        assert_eq!(stream.download(y)?, [0; 0]);
        let op = Op::copy(&x, y)?;
        refused(stream.run(&op), InvalidArgument, "only `run_new`");
        assert_eq!((op.shape(), op.dtype()), (&[2][..], DType::I32));
        Ok(op)
    })?;
    assert_eq!(stream.download(&copy)?, [1, 0]);
    Ok(())
}

#[test]
fn a_rolled_view_cannot_be_lent() -> Result<()> {
    let stream = stream();
    let x = stream.zeros::<u8>([2, 3])?;
    for rolled in [x.roll([1], [1])?, x.roll_flat(1)?] {
        // SAFETY: the closure does nothing with the pointer.
        refused(unsafe { stream.lend([Loan::read(&rolled)], |_, _| ()) }, NeedsContiguous, "lend: a pointer");
    }
    Ok(())
}

#[test]
fn a_select_that_skips_keeps_an_earlier_index_error() -> Result<()> {
    let stream = stream();
    let table = stream.upload(&[1, 2], [2])?;
    let (bad, skipping) = (stream.upload(&[0, 9], [2])?, stream.upload(&[1, -1], [2])?);
    let mut y = stream.index_select(&table, 0, &bad)?;
    stream.run(&Op::index_select(&table, 0, &skipping, &mut y)?.skip_negative_indices())?;
    refused(stream.download(&y), IndexOutOfRange, "out of range");
    Ok(())
}
