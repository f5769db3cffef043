//! Our image and sampler descriptors, beside those that AMD's runtime builds.
