// Works on objects through containers, smart pointers and bases, and writes to `known` where each
// member lies.
#include <cstdio>
#include <deque>
#include <memory>
#include <numeric>
#include <vector>

#define APART __attribute__((noinline))
#define KNOWN(type, object, member) \
    fprintf(known, "%p %zu %s|%s\n", (void *)&(object).member, sizeof (object).member, #type, #member)

namespace shop {
struct Item { long price; int stock; short shelf; };
struct Named { long id = 1; };
struct Weighed { long grams = 2; };
struct Parcel : Named, Weighed { long postage = 3; };
struct Rule {
    long uses = 0;
    virtual long apply(long) = 0;
    virtual ~Rule() = default;
};
struct Discount : Rule {
    long percent = 5;
    APART long apply(long price) override { return uses++, price * percent; }
};
struct Order { long quantity = 1; std::unique_ptr<Order> next; };
template <class T> struct Tally { T low = 0, high = 0; };
}
using namespace shop;

APART long worth(const std::vector<Item> &items) {
    auto add = [](long sum, const Item &item) { return sum + item.price * item.stock; };
    return std::accumulate(items.begin(), items.end(), 0l, add);
}

APART long postage(const std::vector<std::shared_ptr<Parcel>> &parcels) {
    long sum = 0;
    for (size_t at = 0; at < parcels.size(); at++)
        sum += parcels[at]->grams * parcels[at]->postage;
    return sum;
}

APART long ordered(const std::unique_ptr<Order> &first) {
    long sum = 0;
    for (auto *order = first.get(); order; order = order->next.get())
        sum += order->quantity;
    return sum;
}

APART void count(std::deque<Tally<int>> &tallies, int value) {
    for (auto &tally : tallies)
        tally.high += value;
}

int main() {
    FILE *known = fopen("known", "w");
    std::vector<Item> items(64);
    std::deque<Tally<int>> tallies(64);
    std::vector<std::shared_ptr<Parcel>> parcels;
    std::vector<std::unique_ptr<Rule>> rules;
    std::unique_ptr<Order> orders;
    for (int at = 0; at < 64; at++) {
        KNOWN(shop::Item, items[at], price), KNOWN(shop::Item, items[at], stock);
        KNOWN(shop::Tally<int>, tallies[at], high);
        Parcel &parcel = *parcels.emplace_back(std::make_shared<Parcel>());
        KNOWN(shop::Parcel, parcel, grams), KNOWN(shop::Parcel, parcel, postage);
        auto discount = std::make_unique<Discount>();
        KNOWN(shop::Discount, *discount, percent), KNOWN(shop::Discount, *discount, uses);
        rules.push_back(std::move(discount));
        orders.reset(new Order{1, std::move(orders)});
        KNOWN(shop::Order, *orders, quantity), KNOWN(shop::Order, *orders, next);
    }
    fclose(known);
    for (int round = 0; round < 700000; round++) {
        long sum = worth(items) + postage(parcels) + ordered(orders);
        for (auto &rule : rules)
            sum += rule->apply(round);
        count(tallies, sum & 1);
    }
}
