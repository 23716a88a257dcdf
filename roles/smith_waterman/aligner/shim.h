/* The parts of BWA's structures that the shim reads, as pybwa 2.3 lays them out. */

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct contig { /* bntann1_t */
    int64_t offset;
    int32_t length, unused[2], is_alt;
    char *name, *description;
};

struct genome { /* bntseq_t */
    int64_t length;
    int32_t count, unused;
    struct contig *contigs;
};

struct index { /* bwaidx_t */
    void *bwt;
    struct genome *genome;
    void *bases;
};

struct records { /* bams_t, which here holds lines of SAM */
    int count, capacity;
    char **lines;
};

struct read { /* bseq1_t */
    int length, id;
    char *name, *comment, *bases, *quality;
    struct records *records;
};

struct hit { /* mem_aln_t */
    int64_t position;
    int contig, flag;
    uint32_t reverse : 1, is_alt : 1, mapq : 8, edits : 22;
    int operations;
    uint32_t *cigar; /* followed by the text of the MD tag */
    char *alternatives;
    int score, second_score, alt_score;
};

/* The shim runs in a process of its own, whose parent shows its last words. */
static inline void require(int holds, const char *action) {
    if (!holds) {
        perror(action);
        _Exit(1);
    }
}

static inline void *allocated(void *memory) {
    require(memory != NULL, "allocating memory");
    return memory;
}
