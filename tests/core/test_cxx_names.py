import pytest

from flopline.profile.cxx_names import brief, brief_names

LOOP = (
    "void c10::function_ref<void (char**, long const*, long)>::callback_fn<at::native::Loop2d<"
    "at::native::(anonymous namespace)::{}(at::TensorIteratorBase&)::{{lambda()#1}}::operator()() "
    "const::{{lambda({})#2}}> >(long, char**)"
)
GEMM = (
    "void Eigen::internal::gebp_kernel<{}, long, {}>::operator()(long, long) const [clone .isra.0]"
)


@pytest.mark.parametrize(
    ("name", "short"),
    [
        (LOOP.format("add_kernel", "float"), "add_kernel::lambda"),
        (GEMM.format("float", 4), "gebp_kernel::operator()"),
        (
            "std::vector<int, std::allocator<int> > space::inner::make[abi:cxx11]<int>(int)",
            "inner::make",
        ),
        (
            "bool space::operator< <std::pair<int, int> >(Thing const&, Thing const&)",
            "space::operator<",
        ),
        ("dot_fp32_5x64(unsigned long, unsigned long, void const*)", "dot_fp32_5x64"),
        (
            "_ZN2at8internal3runIZNS_6native12_GLOBAL__N_19LayerNormIfEEvvEUlllE_EEvlll",
            "LayerNorm::lambda",
        ),
        (  # back-references count in base 36
            "_ZN2at6native6serialIZZNSB_9templates3cpu14uniform_kernelIfEEvvENKUlvE_clEvEUlvE_EEvl",
            "uniform_kernel::lambda",
        ),
        ("ns::f<int>(double)", "ns::f<int>(double)"),
        ("__main__.a_long_python_function.<locals>.with_another_inside", None),
        ("libopenblas64_p-r0-0cf96a72.3.23.dev.so+0x1234", None),
    ],
)
def test_brief(name, short):
    assert brief(name) == (short or name)


def test_names_that_would_be_alike_keep_what_differs():
    names = [GEMM.format("float", 4), GEMM.format("float", 8), GEMM.format("double", 4)]
    names += [LOOP.format("mul_kernel", kind) for kind in ("float", "int")]
    assert list(brief_names([*names, "exp"]).values()) == [
        "gebp_kernel::operator()<float, 4>",
        "gebp_kernel::operator()<float, 8>",
        "gebp_kernel::operator()<double>",
        "mul_kernel::lambda<float>",
        "mul_kernel::lambda<int>",
        "exp",
    ]
