# Runs inside Julia, and gives C++ two functions: one loads a kernel, and one calls it.
module PartitaBridge

using LinearAlgebra: BLAS

const DTYPES = Dict(
    "float16" => Float16, "float32" => Float32, "float64" => Float64, "bool" => Bool,
    "int8" => Int8, "int16" => Int16, "int32" => Int32, "int64" => Int64,
    "uint8" => UInt8, "uint16" => UInt16, "uint32" => UInt32, "uint64" => UInt64,
    "complex64" => ComplexF32, "complex128" => ComplexF64,
)

struct ShardInfo  # PartitaShardInfo
    version::Int32
    offsets::Ptr{Ptr{Int64}}
    shapes::Ptr{Ptr{Int64}}
end

# Each version of a file gets a module of its own, so that two files may use one module name.
const files = Dict{Tuple{String,Float64},Module}()
const kernels = Tuple{Any,Bool}[]
const failure = Ref("")

# An exception must not unwind into C++. It gives status -1, and its text is kept.
function guarded(action)::Cint
    try
        return action()
    catch error
        frames = stacktrace(catch_backtrace())
        own = findfirst(frame -> frame.file == Symbol(@__FILE__), frames)
        shown = frames[1:something(own, length(frames) + 1)-1]
        failure[] = Base.invokelatest(sprint, showerror, error, shown)
        return -1
    finally
        flush(stdout)
    end
end

function member(scope, name, where)
    Base.invokelatest(isdefined, scope, Symbol(name)) || error("$where defines no $name")
    return Base.invokelatest(getglobal, scope, Symbol(name))
end

# Returns the kernel's number.
function load(file, module_name, function_name, logical, threads)
    guarded() do
        path, name = unsafe_string(file), unsafe_string(module_name)
        scope = get!(files, (path, mtime(path))) do
            fresh = Module(:Main)
            Core.eval(fresh, :(include(other) = $(Base.include)($fresh, other)))
            Base.include(fresh, path)
            fresh
        end
        found = member(scope, name, path)
        # Base and Core are visible in every module, but are not the file's.
        found isa Module && parentmodule(found) === scope || error("$path defines no module $name")
        kernel = (member(found, unsafe_string(function_name), "module $name"), logical != 0)
        BLAS.set_num_threads(threads)
        kernel in kernels || push!(kernels, kernel)
        findfirst(==(kernel), kernels)
    end
end

sizes(pointers, i, dims) = ntuple(d -> Int(unsafe_load(unsafe_load(pointers, i), d)), dims)

function wrap(data, dtype, shape, logical)
    elements = Ptr{DTYPES[unsafe_string(dtype)]}(data)
    logical && length(shape) > 1 || return unsafe_wrap(Array, elements, shape)
    return PermutedDimsArray(unsafe_wrap(Array, elements, reverse(shape)), length(shape):-1:1)
end

# A PartitaCustomKernel, whose `stream` points to the kernel's number.
function call(count, params, ndims, shapes, dtypes, stream, extra)
    guarded() do
        kernel, logical = kernels[unsafe_load(stream)]
        dims = unsafe_wrap(Array, ndims, count)
        arguments = Any[
            wrap(unsafe_load(params, i), unsafe_load(dtypes, i), sizes(shapes, i, dims[i]), logical)
            for i in 1:count
        ]
        if extra != C_NULL
            info = unsafe_load(extra)
            push!(arguments, ntuple(count) do i
                (offset = sizes(info.offsets, i, dims[i]), shape = sizes(info.shapes, i, dims[i]))
            end)
        end
        Base.invokelatest(kernel, arguments...)
        0
    end
end

last_failure() = Base.unsafe_convert(Ptr{UInt8}, failure[])

# In the order of the struct Bridge.
const ENTRIES = [
    @cfunction(load, Cint, (Cstring, Cstring, Cstring, Cint, Cint)),
    @cfunction(call, Cint,
        (Cint, Ptr{Ptr{Cvoid}}, Ptr{Cint}, Ptr{Ptr{Int64}}, Ptr{Cstring}, Ptr{Cint}, Ptr{ShardInfo})),
    @cfunction(last_failure, Ptr{UInt8}, ()),
]

end

Ptr{Cvoid}(pointer(PartitaBridge.ENTRIES))
