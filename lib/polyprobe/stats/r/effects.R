# Tests of whole terms, and estimated means. effects.py calls these.

# The model matrix under sum coding, whose coefficients are what type III tests ask about.
sum_coded <- function(f, data, kept) {
    frame <- fixed_frame(f, data, kept)
    factors <- Filter(is_categorical, frame[-1])
    codings <- if (length(factors)) lapply(factors, function(x) "contr.sum")
    x <- model.matrix(fixed_terms(f), frame, contrasts.arg = codings)
    labels <- c("(Intercept)", attr(fixed_terms(f), "term.labels"))
    structure(x, dimnames = list(NULL, labels[attr(x, "assign") + 1]))
}

fixed_covariance <- function(model) {
    if (is_tmb(model)) {
        used <- seq_len(nrow(coefficient_table(model)))
        return(model$sdr$cov.fixed[used, used, drop = FALSE])
    }
    if (is_lme4(model)) as.matrix(vcov(model)) else vcov(model, complete = FALSE)
}

# The denominator's df. lmerTest's own anova() would test a of a/b at one level of b.
satterthwaite_df <- function(model, hypothesis, rows) {
    lmerTest::contestMD(model, matrix(hypothesis, rows, byrow = TRUE))$DenDF
}

# Such as "l2" in relevel(load, "l2"), with its quotation marks.
texts_in <- function(e) {
    if (is.call(e)) unlist(lapply(as.list(e)[-1], texts_in)) else if (is.character(e)) deparse(e)
}

# emmeans takes a factor's levels from its column. If the formula reorders them, as relevel() does,
# it would give each level another's mean.
in_fitted_order <- function(f, data, kept) {
    frame <- fixed_frame(f, data, kept)
    data <- droplevels(data[kept, , drop = FALSE])
    for (term in setdiff(names(Filter(is.factor, frame[-1])), names(data))) {
        for (column in intersect(all.vars(str2lang(term)), names(data))) {
            values <- unique(data[[column]][order(frame[[term]])])
            if (length(values) == nlevels(droplevels(frame[[term]])) && is.unsorted(values)) {
                data[[column]] <- factor(data[[column]], values)
            }
        }
    }
    data
}

reference_grid <- function(model, f, data, kept) {
    # emmeans would look for contr.sum and "l2" among the columns, and give up Satterthwaite's df
    # for more than 3,000 rows.
    arguments <- list(
        model,
        data = in_fitted_order(f, data, kept),
        params = c(setdiff(all.vars(as.formula(f)), names(data)), texts_in(str2lang(f))),
        lmer.df = "satterthwaite",
        lmerTest.limit = Inf,
        rg.limit = 1e5,
        cov.keep = character()  # or a number with two values would be held at their midpoint
    )
    # a/b has every cell of a * b. Taken as nested, its differences would be corrected over all.
    x <- fixed_design(f, data, kept)
    if (qr(x)$rank == ncol(x)) arguments["nesting"] <- list(NULL)
    suppressWarnings(suppressMessages(do.call(emmeans::ref_grid, arguments)))
}

factors_in <- function(grid) as.character(names(Filter(function(x) length(x) > 1, grid@levels)))

# The levels of each row, its numbers, and the coefficients that it rests on.
marginal_means <- function(grid, factors, by, pairwise) {
    found <- suppressMessages(emmeans::emmeans(grid, factors, by = if (length(by)) by))
    if (pairwise) found <- emmeans::contrast(found, "pairwise", by = if (length(by)) by)
    table <- suppressMessages(summary(found, infer = c(TRUE, pairwise)))
    shown <- if (is.null(found@misc$display)) TRUE else found@misc$display
    labels <- setdiff(names(found@grid), c(".wgt.", ".offset."))
    numbers <- as.matrix(as.data.frame(table)[-seq_along(labels)])
    list(
        labels = lapply(as.list(table)[seq_along(labels)], as.vector),
        numbers = numbers[, c(1:5, if (pairwise) 7), drop = FALSE],
        rests_on = abs(found@linfct[shown, , drop = FALSE]) > 1e-8
    )
}
