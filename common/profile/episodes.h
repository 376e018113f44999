/* The statistics of bursts: in a sequence of trials, where does one function come too densely?
 *
 * A function that has a share p of its lane is tested against a few larger shares q. A hit scores
 * ln(q/p) and a miss ln((1-q)/(1-p)), and an episode is a stretch whose sum peaks. For independent
 * trials, the sum from a given start ever reaches x with a probability of at most e^-x.
 *
 * Real samples are not independent: a loop stays in one function for a while. The peaks then still
 * have an exponential tail, but a longer one. So where a function has many episodes, its tail is
 * measured on them, and only those count that lie beyond it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/base/array.h"

struct trial {
    double position;    /* the sizes of all before it, and of the idle gaps */
    float size;         /* 1 for an ordinary sample */
    uint32_t lane : 31; /* the trials of a lane are adjacent */
    uint32_t blocked : 1;
};

struct lane {
    double busy, all; /* the sizes of its trials; with the idle gaps */
};

struct episode {
    uint32_t first, last;  /* among the function's hits */
    double score, opening; /* of all of it, and of its first hit */
    double hit_size, size;
    double usual_share, tested_share; /* p and q */
};

struct episode_search {
    const struct trial *trials;
    const struct lane *lanes;
    double busy;      /* of all lanes */
    double running;   /* the part of that which is not blocked */
    double seconds;   /* that they cover */
    double threshold; /* see episodes_threshold */
    ARRAY(struct episode) found;
};

/* A score that chance gives any of that many functions in under one search of a thousand. */
double episodes_threshold(double trials, double functions);

/* Replaces `found` by the episodes that stand out. `hits` are the function's trials, in order.
 * 0 or -ENOMEM. */
int episodes_find(struct episode_search *search, const uint32_t *hits, uint32_t count);

/* A rare function has too few episodes to measure. It is taken to stay on as the most persistent
 * uncommon function does, judged by its runs of adjacent hits. Start zeroed. */
struct persistence {
    double runs; /* of all of them */
    double stay; /* the chance that a run goes on */
};

void persistence_add(struct persistence *persistence, const uint32_t *hits, uint32_t count,
                     uint32_t trial_count);

/* Whether such runs could make up the episode: one long one, or a few that fall together. */
bool persistence_explains(const struct persistence *persistence, const struct episode *episode,
                          double threshold);

/* What it would have scored against another usual share. */
double episode_rescore(const struct episode *episode, double usual_share);
