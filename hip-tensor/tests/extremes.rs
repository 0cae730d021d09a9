//! No argument, however extreme, makes a safe call panic or hang. Whether it is refused does not matter here.

use fastrand::Rng;
use hip_tensor::{Cast, DType, Device, Dyn, Expr, Indexing, Result, SharedView, Stream};

/// Each length is either small or beyond any device, so that what is accepted is quick.
const LENS: [usize; 12] = [0, 1, 1, 1, 2, 2, 3, 4, 1 << 41, 1 << 62, isize::MAX as usize, usize::MAX];
const STRIDES: [isize; 9] = [0, 0, 1, 2, -1, 1 << 41, isize::MAX, isize::MIN, isize::MIN + 1];
const SHIFTS: [i64; 4] = [1, -1, i64::MAX, i64::MIN];

struct Picker(Rng);

impl Picker {
    fn of<T: Copy>(&mut self, values: &[T]) -> T {
        values[self.0.usize(..values.len())]
    }

    fn many<T: Copy>(&mut self, count: usize, values: &[T]) -> Vec<T> {
        (0..count).map(|_| self.of(values)).collect()
    }

    fn dim(&mut self) -> isize {
        self.of(&[0, 0, 1, 2, -1, -1, isize::MAX, isize::MIN])
    }

    fn step(&mut self, x: &SharedView<Dyn>) -> Result<SharedView<Dyn>> {
        let (rank, dim) = (self.0.usize(..4), self.dim());
        match self.0.u8(..12) {
            0..3 => x.strided(self.many(rank, &LENS), self.many(rank, &STRIDES), self.of(&LENS)),
            3 => x.broadcast([&self.many(rank % 2, &LENS), x.shape()].concat()),
            4 => x.reshape(self.many(rank, &LENS)),
            5 => x.slice_step(dim, self.of(&LENS).., self.of(&LENS)),
            6 => x.roll([self.of(&SHIFTS)], [dim]),
            7 => x.roll_flat(self.of(&SHIFTS)),
            8 => x.flip([dim]),
            9 => x.transpose(dim, self.dim()),
            10 => x.select(dim, self.of(&STRIDES)),
            _ => x.reinterpret_dyn(self.of(DType::ALL)),
        }
    }

    fn view(&mut self, stream: &Stream) -> Result<SharedView<Dyn>> {
        let whole = stream.zeros_dyn(DType::U32, [4, 4])?.into_shared();
        Ok((0..8).fold(whole, |view, _| self.step(&view).unwrap_or(view)))
    }
}

#[test]
fn extreme_views_go_through_every_operation() -> Result<()> {
    let stream = Device::best()?.stream()?;
    for seed in 0..3000 {
        let mut pick = Picker(Rng::with_seed(seed));
        let (x, mut y, dim) = (pick.view(&stream)?, pick.view(&stream)?, pick.dim());
        let widths: Vec<_> = (0..x.rank()).map(|_| (pick.of(&LENS), pick.of(&LENS[..4]))).collect();
        let indices = stream.zeros::<u32>([1])?.into_shared();
        let indices = indices.strided([pick.of(&LENS[..10])], [0], 0)?;
        let _ = (x.to_string(), hip_tensor::flatten(&[*x.layout()]), stream.download_bytes(&x));
        let _ = (stream.contiguous(&x), stream.to::<f64>(&x), stream.reshaped(&x, [x.len()]));
        let _ = (stream.cat(&[x.view(); 2], dim), stream.stack(&[x.view(); 2], dim));
        let _ = stream.meshgrid(&[x.view(), y.view()], Indexing::Xy);
        let _ = (stream.pad(&x, widths, 0), stream.repeat(&x, pick.many(x.rank(), &LENS)));
        let _ = (stream.index_select(&x, dim, &indices), stream.index_copy(&x, dim, &indices, &mut y));
        let _ = (stream.set(1, &mut y), stream.scale(2, &mut y), stream.add(&x, &x, &mut y));
        let _ = (stream.copy_reshaped(&x, &mut y), stream.cast_with(Cast::scaled(2), &x, &mut y));
        let _ = (stream.copy(&x, &mut x.clone()), stream.copy_within(&mut y.clone(), x.layout(), y.layout()));
        let _ = (stream.eval(&x * &y + Expr::index(dim)), stream.eval_into(x.exp(), &mut y));
        let _ = (stream.eval(x.sum([dim, pick.dim()])), stream.eval((x.argmax(dim), y.softmax([dim]))));
        let _ = stream.update(&mut y, |y| y - x.max([dim]));
    }
    Ok(())
}
