"""For each lesson, a solution to each of its exercises: steps that go on from the cell's `k`."""

SOLUTIONS = {
    "00_tour": ['k = xb.tile(k, "i,j", 16, "g.1,g.0", "l.1,l.0")'],
    "01_dg_divergence": [
        """
k = xb.split_iname(k, "e", 8, outer_tag="g.0", inner_tag="l.1")
k = xb.split_iname(k, "i", 12, inner_tag="l.0")
k = xb.split_iname(k, "j", 12)
k = xb.add_prefetch(k, "D", "i_inner,j_inner", default_tag="l.auto")
"""
    ],
    "02_domains_and_dependences": [
        'k = xb.split_iname(xb.tag_inames(k, "p:g.0"), "r", 8, inner_tag="l.0")',
        'k = xb.privatize_temporaries_with_inames(k, "i")',
    ],
    "03_interchange_skew_wavefront": [
        'k = xb.interchange(xb.skew(k, "i", "t", 2), "t", "i")',
        'k = xb.tag_inames(xb.interchange(xb.skew(k, "j", "i", 2), "i", "j"), "i:g.0")',
    ],
    "04_fusion_and_distribution": [
        'k = xb.fuse_loops(xb.shift(k, "j", 3), "i", "j")',
        'k = xb.tag_inames(xb.distribute(k, "i"), "i_0:g.0")',
    ],
    "05_matmul": [
        """
k = xb.split_iname(xb.tile(k, "i,j", 8, "g.1,g.0", "l.1,l.0"), "k", 16)
k = xb.add_prefetch(k, "a", "i_inner,k_inner", default_tag="l.auto")
k = xb.add_prefetch(k, "b", "k_inner,j_inner", default_tag="l.auto")
"""
    ],
    "06_strides_and_banks": [
        'k = xb.tile(k, "i,j", 16, "g.0,g.1", "l.0,l.1")',
        """
k = xb.tile(k, "i,j", 32, "g.1,g.0", "l.1,l.0")
k = xb.pad_array(xb.add_prefetch(k, "a", "i_inner,j_inner", default_tag="l.auto"), "a_fetch")
""",
    ],
    "07_reductions": [
        """
k = xb.split_iname(xb.tag_inames(k, "i:g.0"), "j", 32, inner_tag="l.0")
k = xb.split_reduction_outward(k, "j_inner")
""",
        'k = xb.parallelize_reduction(k, "i", group_size=64, groups=32)',
    ],
    "08_variance_and_contractions": [
        """
k = xb.tile(xb.tag_inames(k, "d:g.2"), "r,p", 16, "g.1,g.0", "l.1,l.0")
k = xb.split_iname(k, "s", 16)
k = xb.add_prefetch(k, "x", "p_inner,s_inner", default_tag="l.auto")
k = xb.add_prefetch(k, "y", "s_inner,r_inner", default_tag="l.auto")
"""
    ],
    "09_debugging": [
        """
k = xb.skew(xb.skew(k.states[3], "i", "t"), "j", "t")
k = xb.tile(k, "t,i,j", (2, 8, 8))
"""
    ],
    "10_coming_from_loopy": ['k = lp.tag_array_axes(k, "a", "f,f")'],
    "11_your_own_code": ['k = xb.interchange(k, "j", "i")'],
    "12_caches": ['k = xb.tile(k, "i,j", 16)'],
    "13_fusing_a_softmax": ['k = xb.fuse_rows(k, "i", items=32)'],
    "14_find_the_bug": [
        """
last = "(x == 7 || i == n - 1) && i < n) tile[x + 1]"
k = read(source.replace("x == 7 && i < n) tile[8]", last))
"""
    ],
    "15_take_it_home": ['k = xb.split_iname(k, "i", 64, outer_tag="g.0")'],
    "16_tensor_cores": [
        'k = xb.tensorize(xb.tag_inames(k, "h:g.2"), "i,j,d", tiles=(1, 2), outer_tags="g.1,g.0")'
    ],
}

#: For each exercise, answers that must not meet its goal.
WRONG = {
    "00_tour": [
        ['xb.tile(k, "i,j", 128, "g.1,g.0", "l.1,l.0")', 'xb.tile(k, "i,j", 10**9, "g.1,g.0")']
    ],
    "01_dg_divergence": [
        [
            'xb.add_prefetch(xb.tag_inames(k, "e:g.0,i:g.1"), "D", "", '
            'temporary_address_space="local")'
        ]
    ],
    "02_domains_and_dependences": [
        ['xb.tag_inames(k, "p:g.0,q:g.1")'],
        ['xb.split_iname(k, "i", 1)'],
    ],
    "03_interchange_skew_wavefront": [
        [
            'xb.rename_iname(xb.rename_iname(k, "t", "s"), "i", "t")',
            'xb.interchange(xb.skew(k, "i", "t"), "t", "i")',
        ],
        ['xb.tag_inames(xb.interchange(xb.skew(k, "j", "i"), "i", "j"), "i:g.0")'],
    ],
    "04_fusion_and_distribution": [
        ['xb.fuse_loops(k, "i", "j")'],
        ['xb.split_iname(k, "i", 10**9, outer_tag="g.0")'],
    ],
    "05_matmul": [['xb.tile(k, "i,j", 8, "g.1,g.0", "l.1,l.0")']],
    "06_strides_and_banks": [
        ['xb.tile(k, "i,j", 16, "g.1,g.0", "l.1,l.0")'],
        ['xb.tile(k, "i,j", 32, "g.1,g.0", "l.1,l.0")'],
    ],
    "07_reductions": [
        ['xb.tag_inames(k, "i:g.0")'],
        ['xb.parallelize_reduction(k, "i", group_size=64, groups=1)'],
    ],
    "08_variance_and_contractions": [['xb.tag_inames(k, "d:g.0,p:g.1,r:g.2")']],
    "09_debugging": [["k.states[3]"]],
    "10_coming_from_loopy": [['lp.tag_array_axes(k, "b", "f,f")']],
    "11_your_own_code": [['xb.split_iname(k, "j", 1)']],
    "12_caches": [['xb.interchange(k, "i", "j")', 'xb.tile(k, "i,j", 64)']],
    "13_fusing_a_softmax": [['xb.fuse_rows(k, "i")']],
    "14_find_the_bug": [['xb.assume(k, "n mod 8 = 0")']],
    "15_take_it_home": [['xb.split_iname(k, "i", 1024, outer_tag="g.0")']],
    "16_tensor_cores": [
        [
            'xb.tag_inames(k, "h:g.2,i:g.1,j:g.0")',
            'xb.tensorize(k, "i,j,d", outer_tags="g.1,g.0")',
            'xb.tensorize(xb.tag_inames(k, "h:g.2"), "i,j,d", tiles=(2, 1), outer_tags="g.1,g.0")',
        ]
    ],
}
