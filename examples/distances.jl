module Distances

# Each rank gets its shards of the inputs, and fills in its shard of the output.
function squared!(a, b, result)
    for i in axes(a, 1), j in axes(b, 1)
        result[i, j] = sum(abs2(a[i, k] - b[j, k]) for k in axes(a, 2))
    end
end

end
