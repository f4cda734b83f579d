//! Specs print as they parse, and mistakes are named where they stand.

use anear_indexes::Spec;

#[test]
fn specs_print_in_one_form() {
    for (typed, canonical) in [
        ("flat/f32", "flat/f32"),
        (" fused / i8>residual/ i8 ", "fused/i8 > residual/i8"),
        ("fused( 128, degree = 64 )/f16 > f32", "fused(width=128,degree=64)/f16 > f32"),
        (
            "flat/pq(16) > rabitq > residual/fixed(16)",
            "flat/pq(m=16,bits=8) > rabitq(bits=1) > residual/fixed(bits=16)",
        ),
        (
            "hnsw(8, order=bisect, build = pq( 4, bits=4 ))/f16",
            "hnsw(m=8,build=pq(m=4,bits=4),order=bisect)/f16",
        ),
        (
            "ivf(route=ivf(9,route=hnsw)/i8>f32,lists=99)/residual/pq",
            "ivf(lists=99,route=ivf(lists=9,route=hnsw)/i8 > f32)/residual/pq(bits=8)",
        ),
        ("fused(degree=64,width=96)/i8", "fused(width=96,degree=64)/i8"),
    ] {
        assert_eq!(typed.parse::<Spec>().unwrap().to_string(), canonical);
        assert_eq!(canonical.parse::<Spec>().unwrap().to_string(), canonical);
    }
}

#[test]
fn mistakes_are_named_where_they_stand() {
    for (typed, message) in [
        ("", "character 1: expected a word"),
        ("flat/", "character 6: expected a word"),
        ("flat/f32 >", "character 11: expected a word"),
        ("flat/f32,", "character 9: expected '/', '>' or the end"),
        ("flat", "character 1: an encoder must follow, as in flat/f16"),
        ("f32", "f32 is not a structure; expected one of: flat, fused"),
        ("flat/ f31", "character 7: f31 is not an encoder; expected one of: f32, f16"),
        ("flat/i8 > f32/i8", "character 11: f32 is not a transform"),
        ("flat/residual/i8", "character 6: residual needs an earlier stage"),
        ("flat/i8 > residual/residual/i8", "residual is given twice"),
        ("flat/rabitq(9)", "bits must be a whole number from 1 to 8, not 9"),
        ("flat/pq(8,bits=5)", "bits must be one of 4, 8, not 5"),
        ("hnsw/residual/pq", "character 6: residual needs an earlier stage or centroids"),
        ("hnsw(links=disc)/f16", "links must be one of plain, fixed, packed, disk, not disc"),
        ("hnsw(build=f17)/f16", "character 12: f17 is not an encoder"),
        ("hnsw(build=residual/i8)/f16", "character 12: build takes one encoder"),
        ("hnsw(build=i8>f16)/f16", "character 15: an encoding has one stage"),
        ("hnsw(edges=products,ef_construction=9)/i8", "ef_construction needs edges=insertion"),
        ("ivf(nprobe=4)/i8", "nprobe is given to a search"),
        ("ivf/residual", "character 5: an encoder must follow"),
        ("flat/mass(2)/f16", "share must be a number from 0.01 to 1, not 2"),
        ("ivf(route=hnsw(m=1))/i8", "character 11: m must be a whole number from 2 to 256, not 1"),
        ("ivf(route=hnsw(m=))/i8", "character 18: expected a value"),
        (&"ivf(route=".repeat(400), "character 64: brackets may nest at most 6 deep"),
        ("flat(3)/f32", "flat takes no options"),
        ("fused(128/i8", "character 13: expected ',' or ')'"),
        ("fused(width=)/i8", "character 13: expected a value"),
        ("fused(100)/i8", "width must be a multiple of 32 from 32 to 1024, not 100"),
        ("fused(128,64)/i8", "the option 64 needs a name; fused takes: width, degree"),
        ("fused(128,width=64)/i8", "width is given twice"),
        ("fused(m=16)/i8", "fused has no option m; it takes: width, degree"),
        (&format!("flat/i8{}", " > f16".repeat(16)), "at most 16 stages"),
        (&" ".repeat(5000), "at most 4096 bytes"),
    ] {
        let error = typed.parse::<Spec>().unwrap_err().to_string();
        assert!(error.contains(message), "{typed:?} gave {error:?}");
    }
}
