import unittest

import invoice
import money
import statement


class Tests(unittest.TestCase):
    def test_only_the_new_name_is_left(self):
        self.assertEqual(money.format_cents(1205), "12.05")
        self.assertFalse(hasattr(money, "fmt") or hasattr(statement, "fmt"))

    def test_its_callers_work_as_before(self):
        self.assertEqual(invoice.line("tea", 450, fmt="{} {}"), "tea 4.50")
        self.assertEqual(statement.balance([100, 5]), "Balance: 1.05")
