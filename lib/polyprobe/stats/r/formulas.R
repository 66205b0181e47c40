# What a formula means for a data frame. formulas.py calls these.

called <- function(e) if (is.call(e)) deparse1(e[[1]]) else ""

# The `x | group` of a random term, or NULL. In I(a | b), the bar only means "or".
bar_of <- function(e) {
    if (called(e) %in% c("|", "||")) return(e)
    if (called(e) %in% c("us", "diag", "cs", "ar1") && length(e) > 1) return(bar_of(e[[2]]))
    NULL
}

# Such as y, log(x) and (1 | group).
parts_of <- function(formula) as.list(attr(terms(formula), "variables"))[-1]

is_mixed <- function(f) length(Filter(Negate(is.null), lapply(parts_of(as.formula(f)), bar_of))) > 0

# The expressions that become columns of the model frame, with the outcome first.
expressions_of <- function(formula) {
    found <- lapply(parts_of(formula), function(e) {
        bar <- bar_of(e)
        if (is.null(bar)) return(list(e))
        parts_of(as.formula(call("~", call("+", bar[[2]], bar[[3]]))))
    })
    unique(unlist(found))
}

# The names that a formula uses, or none if it is no formula with two sides.
names_in <- function(f) {
    f <- try(str2lang(f), silent = TRUE)
    if (called(f) == "~" && length(f) == 3) all.vars(f) else character()
}

# Each use of a variable, named by its role: as a "label" of groups, "cast" to a number, or "plain".
uses <- function(f) {
    walk <- function(e, role) {
        if (is.name(e)) return(setNames(as.character(e), role))
        if (!is.call(e)) return(character())
        roles <- switch(
            called(e),
            "|" = , "||" = c("plain", "label"),
            factor = , as.factor = , ordered = , as.character = , interaction = "label",
            as.numeric = , as.double = , as.integer = "cast",
            if (role == "cast") "plain" else role
        )
        parts <- unname(as.list(e)[-1])
        unlist(Map(walk, parts, rep_len(roles, length(parts))))
    }
    walk(str2lang(f), "plain")
}

# poly(x) stops at a missing x, so it is shown only the rows that have one.
usable_rows <- function(f, data) {
    usable <- rep(TRUE, nrow(data))
    for (e in expressions_of(as.formula(f))) {
        value <- try(suppressWarnings(eval(e, data, globalenv())), silent = TRUE)
        needed <- intersect(all.vars(e), names(data))
        if (inherits(value, "try-error") && length(needed)) {
            usable <- usable & complete.cases(data[needed])
        }
    }
    data[usable, , drop = FALSE]
}

# The terms worked out on all rows, and then the incomplete rows dropped, as R's models do it.
complete_frame <- function(f, data) {
    total <- Reduce(function(a, b) call("+", a, b), expressions_of(as.formula(f)))
    model.frame(as.formula(call("~", total), globalenv()), data, drop.unused.levels = TRUE)
}

infinite_terms <- function(frame) names(Filter(function(x) any(is.infinite(x)), frame))

outcome_of <- function(frame, columns) {
    y <- frame[[1]]
    fits <- (is.numeric(y) || is.logical(y)) && NCOL(y) <= columns
    if (fits) as.matrix(unclass(y) + 0) else numeric()
}

# The fixed terms that hold a constant. In x:n, a constant number n only scales x, if x is absent.
constant_terms <- function(f, frame) {
    formula <- as.formula(f)
    holds <- attr(terms(formula), "factors")
    if (!length(holds)) return(character())
    expressions <- parts_of(formula)
    columns <- match(sapply(expressions, deparse1), sapply(expressions_of(formula), deparse1))
    parts <- lapply(colnames(holds), function(term) columns[holds[, term] > 0])
    idle <- function(part) {
        if (anyNA(part)) return(FALSE)  # a random term
        values <- as.list(frame)[part]
        constant <- sapply(values, function(x) NROW(unique(x)) < 2)
        scales <- all(sapply(values[constant], function(x) is.numeric(x) && x[1] != 0))
        repeats <- all(constant) || any(sapply(parts, setequal, part[!constant]))
        any(constant) && (repeats || !scales)
    }
    colnames(holds)[vapply(parts, idle, TRUE)]
}

without_terms <- function(f, dropped) {
    deparse1(update(as.formula(f), paste(c(". ~ .", dropped), collapse = " - ")))
}

# The fixed effects' model matrix, with the columns that a fit would drop as redundant.
fixed_design <- function(f, data, kept) {
    model.matrix(fixed_terms(f), fixed_frame(f, data, kept))
}

fixed_terms <- function(f) {
    formula <- as.formula(f, globalenv())
    terms(if (is_mixed(f)) reformulas::nobars(formula) else formula)
}

fixed_frame <- function(f, data, kept) {
    arguments <- list(fixed_terms(f), data, subset = kept, drop.unused.levels = TRUE)
    suppressWarnings(do.call(model.frame, arguments))
}
