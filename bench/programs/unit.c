/* Something for a compiler to do for a few hundredths of a second. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct node { char *word; long count; struct node *left, *right; };

static struct node *insert(struct node *tree, const char *word) {
    if (!tree) {
        tree = calloc(1, sizeof *tree);
        tree->word = strdup(word);
    }
    int order = strcmp(word, tree->word);
    if (order < 0) tree->left = insert(tree->left, word);
    else if (order > 0) tree->right = insert(tree->right, word);
    else tree->count++;
    return tree;
}

static void print(const struct node *tree) {
    if (!tree) return;
    print(tree->left);
    printf("%8ld %s\n", tree->count, tree->word);
    print(tree->right);
}

int main(void) {
    struct node *tree = NULL;
    char word[100];
    while (scanf("%99s", word) == 1) tree = insert(tree, word);
    print(tree);
}
