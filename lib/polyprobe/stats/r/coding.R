# How a model's factors are coded. coding.py calls these.

is_categorical <- function(x) is.factor(x) || is.logical(x) || is.character(x)

# The columns that stand in a formula as factors, by their own name and not as groups.
plain_factors <- function(f, data) {
    predictors <- lapply(parts_of(as.formula(f))[-1], function(e) {
        bar <- bar_of(e)
        if (is.null(bar)) list(e) else parts_of(as.formula(call("~", bar[[2]])))
    })
    names <- vapply(Filter(is.name, unlist(predictors)), as.character, "")
    unique(names[vapply(data[names], is_categorical, TRUE)])
}

# The fixed predictors that hold a few numbers, as conditions 1 and 2 do, and are not centred.
coded_by_numbers <- function(f, data, kept) {
    is_codes <- function(x) {
        if (!is.numeric(x) || NCOL(x) > 1) return(FALSE)
        values <- unique(c(x))
        are_few <- length(values) == 2 || (length(values) <= 4 && all(values == round(values)))
        are_few && abs(mean(values)) > 1e-8 && abs(mean(x)) > 1e-8
    }
    as.character(names(Filter(is_codes, fixed_variables(f, data, kept))))
}

# The calls such as C(verb, contr.sum), with their arguments named.
coding_calls <- function(e) {
    if (!is.call(e)) return(list())
    if (called(e) == "C") return(list(match.call(C, e)))
    unlist(lapply(as.list(e)[-1], coding_calls))
}

contrasts_named_in <- function(f) {
    named <- Filter(is.name, lapply(coding_calls(str2lang(f)), `[[`, "contr"))
    vapply(named, as.character, "")
}

# R forgets a factor's contrasts when it drops a level, so those levels are dropped first.
with_contrasts <- function(f, data, kept, contrasts) {
    in_calls <- unlist(lapply(coding_calls(str2lang(f)), function(e) all.vars(e$object)))
    for (name in intersect(in_calls, names(Filter(is.factor, data)))) {
        data[[name]] <- factor(data[[name]], levels(factor(data[[name]][kept])))
    }
    for (name in names(contrasts)) {
        data[[name]] <- factor(data[[name]], levels(factor(data[[name]][kept])))
        attr(data[[name]], "contrasts") <- contrasts[[name]]
    }
    data
}

# The fixed terms' variables in the model frame, named as the terms' labels spell them.
fixed_variables <- function(f, data, kept) {
    labels <- sapply(parts_of(fixed_terms(f)), deparse1, backtick = TRUE)
    setNames(as.list(fixed_frame(f, data, kept)), labels)[-1]
}

# A factor's levels, the name of its coding, and its reference level if it has one.
coding_of <- function(x) {
    if (is.character(x)) x <- factor(x)
    codes <- as.matrix(contrasts(x))
    levels <- if (is.logical(x)) c("FALSE", "TRUE") else levels(x)
    is_like <- function(other) isTRUE(all.equal(unname(codes), unname(other)))
    size <- length(levels)
    reference <- Filter(function(base) is_like(contr.treatment(size, base)), seq_len(size))
    is_named <- function(name) is_like(do.call(paste0("contr.", name), list(size)))
    name <- if (length(reference)) "treatment" else Find(is_named, c("sum", "helmert", "poly"))
    list(
        name = c(name, "custom")[1],
        levels = levels,
        reference = levels[reference],
        is_centred = all(abs(colSums(codes)) < 1e-8)
    )
}

# The variables that share an interaction with this one, if it also has a term of its own.
partners_of <- function(f, name) {
    holds <- attr(fixed_terms(f), "factors")
    if (!name %in% colnames(holds)) return(character())
    shared <- holds[, holds[name, ] > 0, drop = FALSE]
    setdiff(rownames(holds)[rowSums(shared) > 0], name)
}

has_intercept <- function(f) attr(fixed_terms(f), "intercept") == 1
