module Kernels

using LinearAlgebra

product!(a, b, c) = mul!(c, a, b)

# Row-major memory, read as column-major with the sizes reversed, is the transpose.
flipped(x) = reshape(x, reverse(size(x)))
buffer_product!(a, b, c) = mul!(flipped(c), flipped(b), flipped(a))

function extremes!(x, largest, magnitude)
    largest .= vec(maximum(x; dims=2))
    magnitude .= vec(maximum(abs, x; dims=2))
end

# Each element becomes its place in the whole tensor, in row-major order.
function places!(x, y, info)
    (row, column), (_, width) = info[2].offset, info[2].shape
    for i in axes(y, 1), j in axes(y, 2)
        y[i, j] = (row + i - 1) * width + column + j - 1
    end
end

function allocating_copy!(x, y)
    y .= [copy(x) for _ in 1:1000][end]
    GC.gc()
end

@noinline check_sign(value) = value >= 0 || throw(DomainError(value, "no root of that"))
root!(x, y) = (foreach(check_sign, x); y .= sqrt.(x))

end
