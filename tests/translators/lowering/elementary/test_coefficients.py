import mpmath
import pytest

from loopfold.translators.lowering.elementary import coefficients
from scripts import derive_coefficients as script


@pytest.mark.slow
@pytest.mark.parametrize("fit", script.FITS, ids=lambda fit: fit.name)
@mpmath.workprec(script.WORKING_BITS)
def test_the_script_gives_the_stored_polynomials(fit):
    stored, samples = getattr(coefficients, fit.name), list(script.sample(fit))
    assert (len(stored["f32"]), len(stored["f64"])) == fit.terms
    assert tuple(script.rounded_minimax(samples, fit.terms[0], 24)) == stored["f32"]
    # Deriving all of f64 takes seconds. Its last coefficient depends on each of the others.
    *earlier, last = stored["f64"]
    for coefficient in earlier:
        samples = [sample.after(coefficient) for sample in samples]
    assert list(script.rounded_minimax(samples, 1, 53)) == [last]


@pytest.mark.parametrize(("name", "constant", "count"), script.CONSTANTS)
@mpmath.workprec(script.WORKING_BITS)
def test_the_pieces_add_up_to_their_constant(name, constant, count):
    for width, bits in script.PRECISION.items():
        missing = constant() - mpmath.fsum(getattr(coefficients, name)[width])
        assert 0 < missing / constant() < 2.0 ** (-(bits - 1) * count)
