// Generated and precompiled code, collections, JSON, regular expressions and a second thread.
using System;
using System.Collections.Generic;
using System.Diagnostics;
using System.Linq;
using System.Text.Json;
using System.Text.RegularExpressions;
using System.Threading.Tasks;

record Order(int Id, string Name, double Price);

static class Shop
{
    static long Hash(long x, int depth) => depth == 0 ? x * 31 + 7 : Hash(x ^ depth, depth - 1) + 1;

    static int Round(int seed)
    {
        var random = new Random(seed);
        var orders = Enumerable.Range(0, 2000)
            .Select(i => new Order(i, "item" + random.Next(500), random.NextDouble())).ToList();
        var parsed = JsonSerializer.Deserialize<List<Order>>(JsonSerializer.Serialize(orders));
        var totals = parsed.GroupBy(o => o.Name).ToDictionary(g => g.Key, g => g.Sum(o => o.Price));
        long sum = 0;
        for (int i = 0; i < 20000; i++)
            sum += Hash(i, 10);
        return totals.OrderBy(t => t.Value).Count(t => Regex.IsMatch(t.Key, "[1-4]+7$")) + (int)sum;
    }

    static void Serve()
    {
        var clock = Stopwatch.StartNew();
        for (int seed = 0; clock.ElapsedMilliseconds < 4000; seed++)
            Round(seed);
    }

    static void Main()
    {
        var other = Task.Run(Serve);
        Serve();
        other.Wait();
    }
}
